package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/deliveries"
)

// Marks implements deliveries.MarkStore.
func (d Deliveries) Marks(ctx context.Context, since time.Time) ([]deliveries.Mark, error) {
	return query(ctx, d.DB, "read resends and dismissals", func(row pgx.CollectableRow) (m deliveries.Mark, err error) {
		err = row.Scan(&m.Receiver.Tag.Code, &m.Receiver.Tag.System, &m.Receiver.Name,
			&m.Resource, &m.Number, moment{&m.Written}, &m.Resent, moment{&m.Confirmed}, &m.Dismissed)
		return m, err
	}, `
		SELECT code, system, name, resource, version, written, resends > 0,
			CASE WHEN confirmed = resends THEN resent_at END, dismissed
		FROM operator.marks WHERE written >= $1 OR resent_at >= $1`, since)
}

const givenVersions = `
	unnest(@resources::text[], @versions::text[], @times::timestamptz[]) v (resource, version, written)`

const isGiven = `(m.resource, m.version, m.written) = (v.resource, v.version, v.written) AND ` + isAbout

// marking is an assignment to marks, where a condition holds. Either may use the time @at.
type marking struct {
	assignment, condition string
	at                    time.Time
}

// mark applies a marking to some versions, and returns those for which it held. Marks that are missing are added
// first. Its lock is what lets only one of two terminals record a resend.
func (d Deliveries) mark(
	ctx context.Context,
	to deliveries.Receiver,
	versions []deliveries.Version,
	m marking,
) (marked []deliveries.Version, err error) {
	var resources, numbers []string
	var times []time.Time
	for _, v := range versions {
		resources = append(resources, v.Resource)
		numbers = append(numbers, v.Number)
		times = append(times, v.Written)
	}
	args := receiverArgs(to)
	args["resources"], args["versions"], args["times"] = resources, numbers, times
	args["at"] = m.at
	scan := func(row pgx.CollectableRow) (v deliveries.Version, err error) {
		err = row.Scan(&v.Resource, &v.Number, moment{&v.Written})
		return v, err
	}
	batch := new(pgx.Batch)
	batch.Queue(`
		INSERT INTO operator.marks (code, system, name, resource, version, written)
		SELECT @code, @system, @name, v.* FROM `+givenVersions+`
		WHERE NOT EXISTS (SELECT FROM operator.marks m WHERE `+isGiven+`)`, args)
	update := batch.Queue(`
		WITH marked AS (
			UPDATE operator.marks m SET `+m.assignment+` FROM `+givenVersions+` WHERE `+isGiven+` AND `+m.condition+`
			RETURNING v.*
		)
		SELECT DISTINCT * FROM marked ORDER BY written, resource`, args)
	update.Query(func(rows pgx.Rows) (err error) {
		marked, err = pgx.CollectRows(rows, scan)
		return err
	})
	if err := d.sendAlone(ctx, "record a resend or a dismissal", "operator.marks", batch); err != nil {
		return nil, err
	}
	return marked, nil
}

// RecordResends implements deliveries.MarkStore.
func (d Deliveries) RecordResends(
	ctx context.Context, to deliveries.Receiver, versions []deliveries.Version, again bool,
) ([]deliveries.Version, error) {
	condition := `resends = 0 AND NOT dismissed`
	if again {
		condition = `NOT dismissed`
	}
	return d.mark(ctx, to, versions, marking{assignment: `resends = resends + 1`, condition: condition})
}

// ConfirmResends implements deliveries.MarkStore.
func (d Deliveries) ConfirmResends(
	ctx context.Context, to deliveries.Receiver, versions []deliveries.Version, at time.Time,
) error {
	_, err := d.mark(ctx, to, versions, marking{`confirmed = resends, resent_at = @at`, `resends > 0`, at})
	return err
}

// RetractResends implements deliveries.MarkStore.
func (d Deliveries) RetractResends(ctx context.Context, to deliveries.Receiver, versions []deliveries.Version) error {
	_, err := d.mark(ctx, to, versions, marking{assignment: `resends = resends - 1`, condition: `resends > 0`})
	return err
}

// Dismiss implements deliveries.MarkStore.
func (d Deliveries) Dismiss(ctx context.Context, to deliveries.Receiver, versions []deliveries.Version) error {
	_, err := d.mark(ctx, to, versions, marking{assignment: `dismissed = true`, condition: `true`})
	return err
}
