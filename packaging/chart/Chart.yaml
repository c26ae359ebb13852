apiVersion: v2
name: nearfar
description: A node agent that places containers on CPUs and memory nodes by affinity
type: application
version: 0.1.0
appVersion: 0.1.0
