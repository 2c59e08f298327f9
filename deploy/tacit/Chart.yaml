apiVersion: v2
name: tacit
description: A Tacit proxy with its standbys and workers, or a confidential cluster
type: application
version: 0.2.0
appVersion: 0.2.0
# A pod learns its number from the label apps.kubernetes.io/pod-index.
kubeVersion: ">=1.28.0-0"
