# An application's own database on `orders`. Its owner logs in with the Secret shop-connection.
apiVersion: holdfast.dev/v1alpha1
kind: PostgresDatabase
metadata:
  name: shop
spec:
  postgres: orders
  extensions: [pg_trgm]
---
# A role that reads it, with the Secret reports-connection.
apiVersion: holdfast.dev/v1alpha1
kind: PostgresRole
metadata:
  name: reports
spec:
  postgres: orders
  grants:
    - {database: shop, access: ReadOnly}
---
# The application: kubectl exec -it shop -- sh -c 'psql "$DATABASE_URL"'
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: shop
      image: docker.io/library/postgres:17.4-alpine
      command: [sleep, "2147483647"]
      env:
        - name: DATABASE_URL
          valueFrom:
            secretKeyRef: {name: shop-connection, key: uri}
