"""What a kubelet and the scheduler would do with pods, for `plan` and `kubectl nearfar`."""
