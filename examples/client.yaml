# How an application logs in to `orders`: kubectl exec -it client -- psql --host orders
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: psql
      image: docker.io/library/postgres:17.4-alpine
      command: [sleep, "2147483647"]
      env:
        - name: PGUSER
          valueFrom:
            secretKeyRef: {name: orders-auth, key: username}
        - name: PGPASSWORD
          valueFrom:
            secretKeyRef: {name: orders-auth, key: password}
        - name: PGCONNECT_TIMEOUT
          value: "3"
