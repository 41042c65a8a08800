std_msgs/Header header
string format
uint32 channel_count
uint32 sampling_frequency
uint32 frame_sample_count
uint8[] data
