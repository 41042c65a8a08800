"""Demos that run the real nodes without hardware.

`clip` plays a recording into the localizer, and `demo_view` prints the results. `barge_in` does the same with echo from
the robot's loudspeaker. `head` closes the control loop through `simulated_head`, which renders `head_scene` as the head
turns; `head_record` measures the step responses.
"""

from doa_ros.threads import use_one_blas_thread

use_one_blas_thread()
