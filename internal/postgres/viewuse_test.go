package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

func TestWhoIsToBlameForAnErrorAndThatNoValueIsQuoted(t *testing.T) {
	for state, want := range map[string]string{
		"22003": "the value", "23505": "the value", "54000": "the value", "P0001": "the value",
		undefinedTable: "the view", lockNotAvailable: "the view", rowSecurityApplies: "the view",
		insufficientRights: "the view",
		"08006":            "the database", "57P01": "the database", readOnlyTransaction: "the database",
		otherServer: "the database",
	} {
		err := classify([]int{1}, "write", &pgconn.PgError{Code: state, Message: "a clinical value"})
		got := "the database"
		if _, ok := errors.AsType[projection.TargetError](err); ok {
			got = "the view"
		}
		if _, ok := errors.AsType[projection.ValueError](err); ok {
			got = "the value"
		}
		quotesValue := got == "the value" && strings.Contains(err.Error(), "clinical")
		if got != want || quotesValue {
			t.Errorf("%s: %s is blamed, want %s: %v", state, got, want, err)
		}
	}
}
