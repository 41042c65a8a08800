"""`guided_mvdr`: guided source separation, with the talkers' directions as the guide.

`wpe` removes late reverberation, `cacgmm` estimates a time-frequency mask per talker, and `mvdr` computes beamformers
from the masked covariances. `live` runs them on a stream, through `beams`, and `offline` on a whole recording.

Literature:

- WPE: Yoshioka and Nakatani, "Generalization of multi-channel linear prediction methods for blind MIMO impulse
  response shortening", IEEE TASLP, 2012.
- cACGMM: Ito, Araki and Nakatani, "Complex angular central Gaussian mixture model for directional statistics in
  mask-based microphone array signal processing", EUSIPCO, 2016.
- MVDR without a steering vector: Souden, Benesty and Affes, "On optimal frequency-domain multichannel linear filtering
  for noise reduction", IEEE TASLP, 2010.
- The three in a chain: Boeddeker et al., "Front-end processing for the CHiME-5 dinner party scenario", CHiME, 2018.
"""
