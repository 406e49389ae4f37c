package postgres

import (
	"errors"
	"testing"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

func TestThePasswordIsInNoAddressAndNoError(t *testing.T) {
	config, err := Login{URL: input.NewSecret("postgres://user:hunter2@127.0.0.1:no-port/db")}.parse(1)
	if config != nil || !errors.Is(err, errInvalidURL) {
		t.Errorf("got %v", err)
	}
	// Open does not connect.
	db, err := Open(Login{URL: input.NewSecret("postgres://user:hunter2@db.example:6432/views")}, "public", 1)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if got := db.Address(); got != "db.example:6432/views" {
		t.Error(got)
	}
}
