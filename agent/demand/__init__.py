"""What a container is due under one configuration, whatever the machine. Only this package decides trust."""
