"""The scene simulator: talkers, noise and the robot's loudspeaker in a shoebox room, for any microphone array.

`scene` defines a scene, and `scene_file` reads one from YAML. `sounds` generates the dry signals, `responses` the room
impulse responses, `emitter` one source's spatial image, `render` the mixture and its ground truth, and `output` writes
audio files and bags.

Literature: Allen and Berkley, "Image method for efficiently simulating small-room acoustics", JASA 1979; Habets, Cohen
and Gannot, "Generating nonstationary multisensor signals under a spatial coherence constraint", JASA 2008.
"""

from doa_ros.evaluation.simulation.render import Renderer, Simulation, simulate
from doa_ros.evaluation.simulation.scene import Loudspeaker, Noise, Room, Scene, Talker

__all__ = ["Loudspeaker", "Noise", "Renderer", "Room", "Scene", "Simulation", "Talker", "simulate"]
