# Prometheus alert rules for Plimsoll. docs/monitoring.md explains them.
groups:
  - name: plimsoll-objects
    rules:
      # Degraded has already outlasted the failure window, so these two need no `for`. Looking back
      # two minutes keeps them firing through a change of leader.
      - alert: PlimsollClusterDegraded
        expr: |
          count by (object_namespace, cluster_name) (
            max by (object_namespace, cluster_name, kind, name) (
              last_over_time(plimsoll_unsettled_since_seconds{condition="Degraded", cluster_name!=""}[2m])
            )
          )
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.object_namespace }}/{{ $labels.cluster_name }} has {{ $value }} degraded objects"
          description: "For the cause: plimsoll status -n {{ $labels.object_namespace }} cluster/{{ $labels.cluster_name }}"

      - alert: PlimsollObjectDegraded
        expr: |
          max by (object_namespace, kind, name) (
            last_over_time(plimsoll_unsettled_since_seconds{condition="Degraded", cluster_name=""}[2m])
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is degraded"
          description: "For the cause: plimsoll status{{ with $labels.object_namespace }} -n {{ . }}{{ end }} {{ $labels.kind }}/{{ $labels.name }}"

      - alert: PlimsollDeletionStuck
        expr: |
          time() - max by (object_namespace, kind, name) (
            plimsoll_unsettled_since_seconds{condition="Deleting"}
          ) > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has been deleting for over an hour"
          description: "Its Deleting condition names what blocks it."

      - alert: PlimsollPausedForLong
        expr: |
          time() - min by (object_namespace, cluster_name) (
            plimsoll_unsettled_since_seconds{condition="Paused"}
          ) > 86400
        labels: {severity: info}
        annotations:
          summary: "Objects in {{ $labels.object_namespace }} have been paused for over a day"
          description: "Nothing checks a paused object, and it raises no other alert."

  - name: plimsoll-operators
    rules:
      - alert: PlimsollAbsent
        expr: absent(plimsoll_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No Plimsoll process is being scraped"
          description: "No other alert can fire. Check the pods and the scrape configuration."

      # Also true of an operator whose every process has gone, for a day after it was last seen.
      - alert: PlimsollNoLeader
        expr: |
          max by (job, operator) (last_over_time(plimsoll_leader[1d]))
          unless max by (job, operator) (plimsoll_leader) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No process runs the {{ $labels.operator }} operator"
          description: "Status is going stale. Check the pods, and who holds the Lease."

      - alert: PlimsollStatusNotStored
        expr: sum by (kind) (rate(plimsoll_status_write_failures_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The status of {{ $labels.kind }} objects cannot be written"
          description: "What they say may be untrue. The operator's log has the apiserver's answer."

      - alert: PlimsollQueueSlow
        expr: |
          histogram_quantile(0.9, sum by (kind, le) (rate(plimsoll_queue_duration_seconds_bucket[5m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} objects wait over 30 s for their turn"
          description: "Raise the kind's concurrency flag, or split the fleet among instances."

  - name: plimsoll-clouds
    rules:
      - record: cloud_status:plimsoll_requests:rate5m
        expr: sum by (status) (rate(plimsoll_openstack_requests_total[5m]))
        labels: {cloud: OpenStack}

      - record: cloud_status:plimsoll_requests:rate5m
        expr: sum by (status) (rate(plimsoll_azure_requests_total[5m]))
        labels: {cloud: Azure}

      - alert: PlimsollCloudCallsFailing
        expr: |
          sum by (cloud) (cloud_status:plimsoll_requests:rate5m{status=~"429|5..|none"})
          / sum by (cloud) (cloud_status:plimsoll_requests:rate5m) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.cloud }} fail or are throttled"
          description: "Retries may still hide it. The dashboard shows which service it is."
