# The doctor lists the GPUs that the driver gives it, and only those.
# @on gpu
# @driver stand-in
weft doctor >report || true
expect '^GPU +0000:17:00.0, Stand-in GPU, ' cat report
expect '^GPU +0000:18:00.0, Stand-in GPU, ' cat report
CUDA_VISIBLE_DEVICES=1 weft doctor --json >report || true
expect '"slot": "0000:18:00.0"' cat report
expect '^1$' grep -c 'Stand-in GPU' report
