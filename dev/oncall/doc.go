// Package oncall tests what a person on call sees: the status page in Chromium, operator status, and the alerts and
// the dashboard's queries in Prometheus. The FHIR server is the one in memory, behind the stand-in.
package oncall
