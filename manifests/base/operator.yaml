# The Secret fhir-operator is mounted at /etc/operator/secrets. docs/settings.md lists every key.
fhir:
  url: http://fire-arrow:8080/fhir
  token_file: /etc/operator/secrets/fhir-token
database:
  url_file: /etc/operator/secrets/database-url
queues:
  connection_string_file: /etc/operator/secrets/queues-connection-string
intake:
  listen: ":8080"
  key_file: /etc/operator/secrets/intake-key
admin:
  listen: ":9090"
manifests: /etc/operator/declarations
cache_dir: /var/cache/operator
