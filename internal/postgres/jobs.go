package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// Jobs is the sweeper.Store.
type Jobs struct{ *DB }

// Lease implements sweeper.Store.
func (j Jobs) Lease(
	ctx context.Context, holder sweeper.Holder, keys []string, ttl time.Duration,
) (map[string]int64, error) {
	held := map[string]int64{}
	_, err := query(ctx, j.DB, "take leases", func(row pgx.CollectableRow) (key string, err error) {
		var asked int64
		err = row.Scan(&key, &asked)
		held[key] = asked
		return key, err
	}, `
		INSERT INTO operator.leases AS l (job, holder, expires, standby)
		SELECT job, $1, now() + $3::interval, $4 FROM unnest($2::text[]) job ORDER BY job
		ON CONFLICT (job) DO UPDATE
		SET holder = excluded.holder, expires = excluded.expires, standby = excluded.standby
		WHERE l.holder = excluded.holder OR l.expires < now() OR l.standby AND NOT excluded.standby
		RETURNING job, asked`, holder.ID, keys, ttl, holder.Standby)
	return held, err
}

// Ask implements sweeper.Store.
func (j Jobs) Ask(ctx context.Context, keys []string) error {
	return j.exec(ctx, "ask for a run", `
		UPDATE operator.leases SET asked = asked + 1
		WHERE job IN (SELECT job FROM operator.leases WHERE job = ANY ($1) ORDER BY job FOR UPDATE)`, keys)
}

// Release implements sweeper.Store.
func (j Jobs) Release(ctx context.Context, holder string) error {
	return j.exec(ctx, "release leases", `
		UPDATE operator.leases SET holder = '', asked = 0, expires = least(expires, now())
		WHERE job IN (SELECT job FROM operator.leases WHERE holder = $1 ORDER BY job FOR UPDATE)`, holder)
}

// RecordRun implements sweeper.Store. It also records the run's problems, and prunes the job's runs that are older
// than a week.
func (j Jobs) RecordRun(ctx context.Context, key string, run report.Run) error {
	batch := new(pgx.Batch)
	queueFindings(batch, key, run.Findings())
	batch.Queue(`
		WITH pruned AS (DELETE FROM operator.runs WHERE job = $1 AND started < now() - interval '7 days'),
		added AS (
			INSERT INTO operator.runs VALUES ($1, $3, $4, $5, $6,
				$4::float8 + coalesce((
					SELECT extract(epoch FROM $3::timestamptz - last_success)::float8
					FROM operator.jobs WHERE job = $1), 0))
		)
		INSERT INTO operator.jobs AS j VALUES ($1, $2, CASE WHEN NOT $6::boolean THEN $3::timestamptz END)
		ON CONFLICT (job) DO UPDATE
		SET last_run = excluded.last_run, last_success = greatest(j.last_success, excluded.last_success)`,
		key, run.Abridged(), run.Started, run.Seconds, len(run.Changes), run.Error != "")
	return j.send(ctx, "record the run", batch)
}

// Jobs implements sweeper.Store.
func (j Jobs) Jobs(ctx context.Context) (map[string]report.Job, error) {
	jobs := map[string]report.Job{}
	_, err := query(ctx, j.DB, "read the jobs", func(row pgx.CollectableRow) (key string, err error) {
		var job report.Job
		err = row.Scan(&key, &job.Last, moment{&job.LastSuccess})
		jobs[key] = job
		return key, err
	}, `SELECT job, last_run, last_success FROM operator.jobs`)
	return jobs, err
}

// History returns the latest runs of each job, oldest first.
func (j Jobs) History(ctx context.Context, perJob int) ([]report.Point, error) {
	return query(ctx, j.DB, "read past runs", pgx.RowToStructByPos[report.Point], `
		SELECT r.* FROM operator.jobs j,
			LATERAL (SELECT * FROM operator.runs WHERE job = j.job ORDER BY started DESC LIMIT $1) r
		ORDER BY started`, perJob)
}
