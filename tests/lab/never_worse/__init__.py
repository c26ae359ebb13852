"""Each scenario runs with no plugin and with nearfar's defaults, and the kernel's figures are compared."""
