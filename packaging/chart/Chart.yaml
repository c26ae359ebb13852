apiVersion: v2
name: nearfar
description: A node agent that places containers on CPUs and memory nodes by affinity
type: application
# `make packaging` copies these two from pyproject.toml.
version: 0.2.0
appVersion: 0.2.0
