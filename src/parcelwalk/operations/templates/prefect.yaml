# The deployments of parcelwalk. They run from the installed package, so a worker needs no checkout.
# In the directory of parcelwalk.toml, or with PARCELWALK_CONFIG naming it:
#   prefect work-pool create parcelwalk --type process
#   prefect deploy --all
#   prefect worker start --pool parcelwalk
name: parcelwalk

build:
  - parcelwalk.flows.deploy.locate_config:
      id: located

pull: []

definitions:
  work_pool: &pool
    name: parcelwalk
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        GX_ANALYTICS_ENABLED: "false"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: national
    description: Refresh every province whose inputs, settings or code have changed.
    entrypoint: parcelwalk.flows.refresh.refresh
    parameters:
      config: "{{ located.config }}"
    schedules:
      - slug: nightly
        cron: "0 3 * * *"
        timezone: Asia/Seoul
    work_pool: *pool

  - name: province
    description: Run one province again, optionally with other thresholds or method options.
    entrypoint: parcelwalk.flows.refresh.rerun
    parameters:
      config: "{{ located.config }}"
    work_pool: *pool
