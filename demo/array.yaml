# The demo clip's array: six microphones on a ring, 10 cm across.
/**:
  ros__parameters:
    array:
      x: [0.05, 0.025, -0.025, -0.05, -0.025, 0.025]
      y: [0.0, 0.0433, 0.0433, 0.0, -0.0433, -0.0433]
