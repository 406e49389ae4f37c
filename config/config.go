// Package config turns flags, the environment and a file into one validated value.
//
// A flag beats the environment, which beats the file. Every mistake names the key and where it was set, and none
// quotes a secret.
package config

import (
	"crypto/x509"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// The ways to prove who the operator is.
const (
	AuthPassword      = "password"
	AuthToken         = "token"
	AuthOAuth2        = "oauth2"
	AuthAzureWorkload = "azure-workload"
	AuthAzureManaged  = "azure-managed"
)

// Config is every setting. settings.go says what each means.
type Config struct {
	FHIR struct {
		URL, Auth, TokenURL, ClientID, Dialect string
		Token, ClientSecret                    *input.Secret
		Scopes                                 []string
		Roots                                  *x509.CertPool
		Concurrency                            int
		Timeout                                time.Duration
	}
	Database struct {
		URL          *input.Secret
		Schema, Auth string
	}
	Manifests, Owner, Actor, CacheDir     string
	Interval, Recheck, ActivationDeadline time.Duration
	Timezone                              *time.Location
	Renew                                 struct {
		Schedule      sweeper.Schedule
		Window        time.Duration
		Subscribe     bool
		HandledWithin time.Duration
		Queue         string
		Parameters    struct{ ChannelType, Endpoint, Payload, End string }
	}
	Sweep struct {
		Overlap  time.Duration
		PageSize int
	}
	Verify    struct{ Schedule sweeper.Schedule }
	Retention time.Duration
	Queues    struct {
		ConnectionString  *input.Secret
		URL, Auth, Intake string
		StallAfter        time.Duration
	}
	Heartbeat struct {
		Every, GiveUp time.Duration
		Queue         string
	}
	Admin  struct{ Listen string }
	Intake struct {
		Listen              string
		Key, DispatchSecret *input.Secret
		Entra               struct {
			Issuer, Audience string
			AppIDs           []string
		}
	}
	Log struct{ Level, Format string }

	// Variables are the manifests', by their names in upper case.
	Variables map[string]string

	// Absent holds, by key, the errors of the files that Review has not found. IsAnotherMachines says that the same
	// settings file names the manifests by an absolute path.
	Absent            map[string]error
	IsAnotherMachines bool
	// Shared holds the Shared settings as they were written.
	Shared map[string]string
	// Warnings are about variables that look like settings and are not.
	Warnings []string
}

// HasQueues reports whether a storage account is configured.
func (c *Config) HasQueues() bool { return c.Queues.ConnectionString != nil || c.Queues.URL != "" }
