apiVersion: kubedb.com/v1
kind: Postgres
metadata: {name: ledger}
spec:
  # note 1
  # note 2
  # note 3
  # note 4
  # note 5
  # note 6
  # note 7
  # note 8
  # note 9
  # note 10
  # note 11
  # note 12
  # note 13
  # note 14
  # note 15
  # note 16
  # note 17
  # note 18
  # note 19
  # note 20
  # note 21
  # note 22
  # note 23
  # note 24
  # note 25
  # note 26
  # note 27
  # note 28
  # note 29
  # note 30
  # note 31
  # note 32
  # note 33
  version: "16.4"
  storageType: Ephemeral
