"""From human texts alone to a calibrated detector."""
