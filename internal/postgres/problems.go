package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// RecordFindings begins the problems that are new, and ends those that are gone.
func (j Jobs) RecordFindings(ctx context.Context, source string, found report.Findings) error {
	batch := new(pgx.Batch)
	queueFindings(batch, source, found)
	return j.send(ctx, "record problems", batch)
}

// queueFindings keeps the words in which a problem was first found.
func queueFindings(batch *pgx.Batch, source string, found report.Findings) {
	var kinds, subjects, details []string
	for _, p := range found.Problems {
		kinds = append(kinds, string(p.Kind))
		subjects = append(subjects, report.Line(p.Subject.String()))
		details = append(details, report.Line(p.Detail))
	}
	batch.Queue(`SELECT pg_advisory_xact_lock($1, hashtext($2))`, lockProblems, source)
	batch.Queue(`
		WITH found AS (SELECT * FROM unnest($2::text[], $3::text[], $4::text[]) f (kind, subject, detail)),
		ended AS (
			UPDATE operator.problems p SET until = greatest(since, $5) WHERE source = $1 AND until IS NULL AND $6
				AND NOT EXISTS (SELECT FROM found f WHERE (f.kind, f.subject) = (p.kind, p.subject))
		)
		INSERT INTO operator.problems (source, kind, subject, detail, since)
		SELECT $1, kind, subject, detail, $5 FROM found f WHERE NOT EXISTS (
			SELECT FROM operator.problems p
			WHERE source = $1 AND until IS NULL AND (f.kind, f.subject) = (p.kind, p.subject))
		ON CONFLICT DO NOTHING`, source, kinds, subjects, details, found.At, found.AreAll)
}

// Episodes returns the problems that last, or ended since a time, oldest first.
func (j Jobs) Episodes(ctx context.Context, since time.Time) ([]report.Episode, error) {
	return query(ctx, j.DB, "read past problems", func(row pgx.CollectableRow) (e report.Episode, err error) {
		err = row.Scan(&e.Kind, &e.Subject, &e.Detail, moment{&e.Since}, moment{&e.Until})
		return e, err
	}, `
		SELECT kind, subject, detail, since, until FROM operator.problems
		WHERE until IS NULL OR until >= $1 ORDER BY since, id`, since)
}

// Spells implements status.Records.
func (j Jobs) Spells(ctx context.Context, within time.Duration, limit int) ([]report.Spell, error) {
	return query(ctx, j.DB, "read recent problems", func(row pgx.CollectableRow) (s report.Spell, err error) {
		err = row.Scan(&s.Kind, &s.Subject, &s.Count, moment{&s.Since}, moment{&s.Until})
		return s, err
	}, `
		SELECT kind, min(subject), count(*), since, until FROM operator.problems
		WHERE until IS NULL OR until >= now() - $1::interval
		GROUP BY kind, since, until ORDER BY until DESC NULLS FIRST, since DESC, kind LIMIT $2`, within, limit)
}
