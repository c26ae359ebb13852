"""Translates the configurations of the kubelet, nri-plugins and CRI Resource Manager into ours."""
