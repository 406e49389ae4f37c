package postgres

import (
	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/subscriptions"
)

const (
	// hasTag finds the rows of the tag @system|@code. A tag without a system is the same as its code under any.
	hasTag = `(code = @code AND (system = @system OR system = '' OR @system = ''))`
	// isAbout also finds those that have only @name: a job's, a plan's, and a Subscription's from before rows had tags.
	isAbout = `(@code <> '' AND ` + hasTag + ` OR code = '' AND system = '' AND name = @name)`
)

// tagNames pairs the names of Subscriptions with their tags.
type tagNames struct{ names, codes, systems []string }

func (t *tagNames) add(name string, tag subscriptions.Tag) {
	t.names = append(t.names, name)
	t.codes = append(t.codes, tag.Code)
	t.systems = append(t.systems, tag.System)
}

// declaredTags is those pairs as a table.
const declaredTags = `unnest($1::text[], $2::text[], $3::text[]) d (name, code, system)`

// attach gives their tags to the rows that have only a name.
func (t tagNames) attach(batch *pgx.Batch, tables ...string) {
	for _, table := range tables {
		batch.Queue(`UPDATE operator.`+table+` t SET code = d.code, system = d.system FROM `+declaredTags+`
			WHERE t.code = '' AND t.name = d.name`, t.names, t.codes, t.systems)
	}
}
