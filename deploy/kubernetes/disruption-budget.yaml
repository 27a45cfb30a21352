apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tallyboard
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tallyboard}
