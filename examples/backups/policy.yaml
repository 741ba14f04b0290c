# It needs a bucket, and two Secrets:
#   kubectl create secret generic s3-login --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl create secret generic backup-key --from-literal=key="$(openssl rand -base64 32)"
apiVersion: holdfast.dev/v1alpha1
kind: BackupPolicy
metadata:
  name: nightly
spec:
  storage:
    s3:
      bucket: shop-backups
      prefix: production
      endpoint: https://s3.example.com # leave it out for Amazon
      credentialsSecret: s3-login
  schedule: "30 2 * * *"
  timeZone: Europe/Berlin
  retention: 14d
  encryption:
    secretName: backup-key # keep a copy outside the cluster
