# promtool test rules monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one cause on several objects is one alert, which outlasts a change of leader
    interval: 1m
    input_series:
      - series: 'plimsoll_unsettled_since_seconds{kind="OpenStackCluster", object_namespace="fleet", name="prod", cluster_name="prod", condition="Degraded", pod="a"}'
        values: '_x5 300x4 stale'
      - series: 'plimsoll_unsettled_since_seconds{kind="OpenStackMachine", object_namespace="fleet", name="prod-0", cluster_name="prod", condition="Degraded", pod="a"}'
        values: '_x5 300x4 stale'
      - series: 'plimsoll_unsettled_since_seconds{kind="OpenStackCluster", object_namespace="fleet", name="prod", cluster_name="prod", condition="Degraded", pod="b"}'
        values: '_x11 300x4 stale'
      - series: 'plimsoll_unsettled_since_seconds{kind="OpenStackMachine", object_namespace="fleet", name="prod-0", cluster_name="prod", condition="Degraded", pod="b"}'
        values: '_x11 300x4 stale'
    alert_rule_test:
      - {eval_time: 4m, alertname: PlimsollClusterDegraded}
      - eval_time: 10m
        alertname: PlimsollClusterDegraded
        exp_alerts:
          - exp_labels: {severity: critical, object_namespace: fleet, cluster_name: prod}
            exp_annotations:
              summary: "Cluster fleet/prod has 2 degraded objects"
              description: "For the cause: plimsoll status -n fleet cluster/prod"
      - eval_time: 11m
        alertname: PlimsollClusterDegraded
        exp_alerts:
          - exp_labels: {severity: critical, object_namespace: fleet, cluster_name: prod}
            exp_annotations:
              summary: "Cluster fleet/prod has 2 degraded objects"
              description: "For the cause: plimsoll status -n fleet cluster/prod"
      - {eval_time: 10m, alertname: PlimsollObjectDegraded}
      - {eval_time: 18m, alertname: PlimsollClusterDegraded}

  - name: a failure that is being retried pages nobody
    interval: 1m
    input_series:
      - series: 'plimsoll_unsettled_since_seconds{kind="OpenStackCluster", object_namespace="fleet", name="prod", cluster_name="prod", condition="Retrying"}'
        values: '0x10'
      - series: 'plimsoll_unsettled_since_seconds{kind="Kyma", object_namespace="fleet", name="shop", condition="Retrying"}'
        values: '0x10'
    alert_rule_test:
      - {eval_time: 10m, alertname: PlimsollClusterDegraded}
      - {eval_time: 10m, alertname: PlimsollObjectDegraded}

  - name: an object outside any cluster alerts by itself
    interval: 1m
    input_series:
      - series: 'plimsoll_unsettled_since_seconds{kind="ClusterOperator", name="cloud-controller-manager", condition="Degraded"}'
        values: '0x5'
    alert_rule_test:
      - eval_time: 1m
        alertname: PlimsollObjectDegraded
        exp_alerts:
          - exp_labels: {severity: critical, kind: ClusterOperator, name: cloud-controller-manager}
            exp_annotations:
              summary: "ClusterOperator cloud-controller-manager is degraded"
              description: "For the cause: plimsoll status ClusterOperator/cloud-controller-manager"
      - {eval_time: 1m, alertname: PlimsollClusterDegraded}

  - name: a deletion has an hour
    interval: 1m
    input_series:
      - series: 'plimsoll_unsettled_since_seconds{kind="AzureCluster", object_namespace="fleet", name="prod", cluster_name="prod", condition="Deleting"}'
        values: '0x70'
    alert_rule_test:
      - {eval_time: 59m, alertname: PlimsollDeletionStuck}
      - eval_time: 61m
        alertname: PlimsollDeletionStuck
        exp_alerts:
          - exp_labels: {severity: warning, object_namespace: fleet, kind: AzureCluster, name: prod}
            exp_annotations:
              summary: "AzureCluster prod has been deleting for over an hour"
              description: "Its Deleting condition names what blocks it."

  - name: a pause has a day
    interval: 1m
    input_series:
      - series: 'plimsoll_unsettled_since_seconds{kind="AzureCluster", object_namespace="fleet", name="prod", cluster_name="prod", condition="Paused"}'
        values: '-86100x10'
    alert_rule_test:
      - {eval_time: 4m, alertname: PlimsollPausedForLong}
      - eval_time: 6m
        alertname: PlimsollPausedForLong
        exp_alerts:
          - exp_labels: {severity: info, object_namespace: fleet, cluster_name: prod}
            exp_annotations:
              summary: "Objects in fleet have been paused for over a day"
              description: "Nothing checks a paused object, and it raises no other alert."

  - name: silence is an alert
    interval: 1m
    input_series:
      - series: 'plimsoll_build_info{version="1"}'
        values: '1x10 stale'
      - series: 'plimsoll_leader{job="capo", operator="openstack"}'
        values: '1x10 stale'
    alert_rule_test:
      - {eval_time: 10m, alertname: PlimsollAbsent}
      - {eval_time: 14m, alertname: PlimsollNoLeader}
      - eval_time: 22m
        alertname: PlimsollAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Plimsoll process is being scraped"
              description: "No other alert can fire. Check the pods and the scrape configuration."
      - eval_time: 22m
        alertname: PlimsollNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: capo, operator: openstack}
            exp_annotations:
              summary: "No process runs the openstack operator"
              description: "Status is going stale. Check the pods, and who holds the Lease."

  - name: a standby is no alert while another leads
    interval: 1m
    input_series:
      - series: 'plimsoll_leader{job="capz", operator="azure", pod="a"}'
        values: '1x10 0x10'
      - series: 'plimsoll_leader{job="capz", operator="azure", pod="b"}'
        values: '0x21'
    alert_rule_test:
      - {eval_time: 10m, alertname: PlimsollNoLeader}
      - eval_time: 17m
        alertname: PlimsollNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: capz, operator: azure}
            exp_annotations:
              summary: "No process runs the azure operator"
              description: "Status is going stale. Check the pods, and who holds the Lease."

  - name: status writes must keep failing
    interval: 1m
    input_series:
      - series: 'plimsoll_status_write_failures_total{kind="Kyma"}'
        values: '0+1x20'
      - series: 'plimsoll_status_write_failures_total{kind="Manifest"}'
        values: '0 0 3x18'
    alert_rule_test:
      - {eval_time: 9m, alertname: PlimsollStatusNotStored}
      - eval_time: 13m
        alertname: PlimsollStatusNotStored
        exp_alerts:
          - exp_labels: {severity: critical, kind: Kyma}
            exp_annotations:
              summary: "The status of Kyma objects cannot be written"
              description: "What they say may be untrue. The operator's log has the apiserver's answer."

  - name: only the slow queue alerts
    interval: 1m
    input_series:
      - series: 'plimsoll_queue_duration_seconds_bucket{kind="Kyma", le="16.384"}'
        values: '0+1x20'
      - series: 'plimsoll_queue_duration_seconds_bucket{kind="Kyma", le="65.536"}'
        values: '0+10x20'
      - series: 'plimsoll_queue_duration_seconds_bucket{kind="Kyma", le="+Inf"}'
        values: '0+10x20'
      - series: 'plimsoll_queue_duration_seconds_bucket{kind="Manifest", le="16.384"}'
        values: '0+10x20'
      - series: 'plimsoll_queue_duration_seconds_bucket{kind="Manifest", le="65.536"}'
        values: '0+10x20'
      - series: 'plimsoll_queue_duration_seconds_bucket{kind="Manifest", le="+Inf"}'
        values: '0+10x20'
    alert_rule_test:
      - {eval_time: 14m, alertname: PlimsollQueueSlow}
      - eval_time: 18m
        alertname: PlimsollQueueSlow
        exp_alerts:
          - exp_labels: {severity: warning, kind: Kyma}
            exp_annotations:
              summary: "Kyma objects wait over 30 s for their turn"
              description: "Raise the kind's concurrency flag, or split the fleet among instances."

  - name: throttling and outages count, and a 404 is an answer
    interval: 1m
    input_series:
      - series: 'plimsoll_azure_requests_total{status="200"}'
        values: '0+20x20'
      - series: 'plimsoll_azure_requests_total{status="429"}'
        values: '0+10x20'
      - series: 'plimsoll_azure_requests_total{status="503"}'
        values: '0+5x20'
      - series: 'plimsoll_azure_requests_total{status="none"}'
        values: '0+5x20'
      - series: 'plimsoll_openstack_requests_total{status="200"}'
        values: '0+10x20'
      - series: 'plimsoll_openstack_requests_total{status="404"}'
        values: '0+30x20'
      - series: 'plimsoll_openstack_requests_total{status="500"}'
        values: '0+1x20'
    alert_rule_test:
      - {eval_time: 14m, alertname: PlimsollCloudCallsFailing}
      - eval_time: 18m
        alertname: PlimsollCloudCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, cloud: Azure}
            exp_annotations:
              summary: "50% of the calls to Azure fail or are throttled"
              description: "Retries may still hide it. The dashboard shows which service it is."
