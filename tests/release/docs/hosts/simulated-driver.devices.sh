{
  # SAMPLE cuhold devices
} >devices
grep -q simulated devices
