# Health checks for the kinds that Holdfast serves, as a merge patch for Argo CD's ConfigMap argocd-cm.
# One script suits all that follow kstatus. None needs Lua's optional libraries.
data:
  resource.customizations.health.kubedb.com_Postgres: &health |
    local status = obj.status or {}
    if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Holdfast has not acted on the latest spec"}
    end

    local holds, fails = {}, {}
    for _, condition in ipairs(status.conditions or {}) do
      local group = condition.status == "True" and holds or fails
      group[condition.type] = condition
    end
    local function because(health, condition)
      local message = condition.reason or condition.type
      if condition.message ~= nil and condition.message ~= "" then
        message = message .. ": " .. condition.message
      end
      return {status = health, message = message}
    end

    if holds.Stalled then
      return because("Degraded", holds.Stalled)
    elseif holds.Halted then
      return because("Suspended", holds.Halted)
    elseif holds.Reconciling then
      -- Also with no primary: a switchover passes through that, and Degraded would fail the sync.
      return because("Progressing", holds.Reconciling)
    elseif holds.VolumeNearlyFull and holds.VolumeNearlyFull.reason == "VolumeFull" then
      return because("Degraded", holds.VolumeNearlyFull)
    elseif holds.Provisioned and fails.AcceptingConnection then
      return because("Degraded", fails.AcceptingConnection)
    elseif holds.Paused then
      return because("Suspended", holds.Paused)
    elseif holds.Ready then
      local notice = holds.MaintenancePending or fails.BackedUp or holds.Degraded or holds.VolumeNearlyFull
      return notice and because("Healthy", notice) or {status = "Healthy"}
    elseif fails.Ready then
      return because("Progressing", fails.Ready)
    end
    return {status = "Progressing", message = "Holdfast has reported no condition"}
  resource.customizations.health.kubedb.com_PgBouncer: *health
  resource.customizations.health.holdfast.dev_PostgresDatabase: *health
  resource.customizations.health.holdfast.dev_PostgresRole: *health
  resource.customizations.health.mongodbcommunity.mongodb.com_MongoDBCommunity: *health
  resource.customizations.health.mongodb.com_MongoDB: *health
  resource.customizations.health.mongodb.com_MongoDBOpsManager: *health
  resource.customizations.health.asdb.aerospike.com_AerospikeCluster: *health
  resource.customizations.health.operator.k8s.appscode.com_ShardConfiguration: *health
  resource.customizations.health.availability.pdboperator.io_PDBPolicy: *health
  resource.customizations.health.holdfast.dev_Backup: |
    local status = obj.status or {}
    local ended = {Succeeded = "Healthy", Failed = "Degraded"}
    return {status = ended[status.phase or ""] or "Progressing", message = status.message}
  resource.customizations.health.mongodb.com_MongoDBUser: |
    local status = obj.status or {}
    local ended = {Updated = "Healthy", Failed = "Degraded"}
    local phase = status.observedGeneration == obj.metadata.generation and status.phase or ""
    return {status = ended[phase] or "Progressing", message = status.message}
