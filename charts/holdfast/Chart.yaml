apiVersion: v2
name: holdfast
description: One Kubernetes operator for a fleet of highly available databases
type: application
version: 0.1.0
appVersion: "0.1.0"
# ValidatingAdmissionPolicy and the budgets' unhealthyPodEvictionPolicy are both stable from 1.31.
kubeVersion: ">=1.31.0-0"
