fhir:
  url: http://fire-arrow:8080/fhir
  auth: azure-workload
  scope: api://fire-arrow/.default
database:
  # The URL names the identity's role, and has no password. To use one after all, leave auth out.
  url_file: /etc/operator/secrets/database-url
  auth: azure-workload
queues:
  url: https://your-account.queue.core.windows.net
  auth: azure-workload
intake:
  listen: ":8080"
  key_file: /etc/operator/secrets/intake-key
admin:
  listen: ":9090"
manifests: /etc/operator/declarations
cache_dir: /var/cache/operator
