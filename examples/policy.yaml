# A budget for each workload labelled tier=frontend in this namespace, removed for two hours on Saturday night.
# A workload may choose its own class, from standard up.
apiVersion: availability.pdboperator.io/v1alpha1
kind: PDBPolicy
metadata:
  name: frontends
spec:
  availabilityClass: high-availability
  enforcement: flexible
  minimumClass: standard
  priority: 10
  workloadSelector:
    matchLabels:
      tier: frontend
  maintenanceWindows:
    - start: "23:00"
      end: "01:00"
      timezone: Europe/Berlin
      daysOfWeek: [6]
