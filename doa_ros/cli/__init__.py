"""The `doa` program, one module per command.

`main` dispatches to a command and prints user errors as one line. Shared modules: `options` (arguments, configuration
and input), `streaming` (runs the pipeline on a file), `voice_files`, `plot_option` and `formatting` (output), and
`workers` (the process pool).
"""

from doa_ros.threads import use_one_blas_thread

use_one_blas_thread()
