package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	// tableWait is how long an erasure waits for a table, such as one on which an index is being built. It holds up no
	// reader or writer meanwhile.
	tableWait = time.Minute
	// eraseAttempts allows for a swap, which takes a table from under it.
	eraseAttempts = 3
)

// Erase removes resources, and whatever refers to the Patients among them, from every definition of every view, and
// keeps them out. Unless confirmed, it only counts. No write is in flight while it removes.
func (p Projection) Erase(
	ctx context.Context,
	subjects []projection.Ref,
	actor string,
	confirmed bool,
) (projection.Receipt, error) {
	receipt := projection.Receipt{Actor: actor, Time: time.Now()}
	e := erasure{named: map[string][]string{}}
	for _, subject := range subjects {
		receipt.Subjects = append(receipt.Subjects, subject.String())
		e.named[subject.Type] = append(e.named[subject.Type], subject.ID)
	}
	err := p.withTables(ctx, "erase", func(tx pgx.Tx) (err error) {
		if confirmed {
			return e.carryOut(ctx, tx, &receipt)
		}
		receipt.Tables, err = e.preview(ctx, tx)
		return err
	})
	if err != nil {
		return receipt, err
	}
	err = p.withTables(ctx, "read the erasure back", func(tx pgx.Tx) (err error) {
		if confirmed {
			if err := e.readBack(ctx, tx); err != nil {
				return err
			}
		}
		receipt.NotCleared, err = collect(ctx, tx, pgx.RowTo[string], copiesSQL)
		return err
	})
	receipt.Confirmed = confirmed && err == nil
	return receipt, err
}

func (p Projection) withTables(ctx context.Context, step string, work func(pgx.Tx) error) (err error) {
	for range eraseAttempts {
		err = p.transact(ctx, step, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, viewSettings); err != nil {
				return err
			}
			if err := waitForLocks(ctx, tx, tableWait); err != nil {
				return err
			}
			return work(tx)
		})
		if sqlState(err) != undefinedTable {
			break
		}
	}
	return err
}

// copiesSQL names the materialized views that users have made from the operator's tables, at any remove.
const copiesSQL = `
	WITH RECURSIVE readers (oid) AS (
		SELECT rows_table::oid FROM operator.views
		UNION
		SELECT w.ev_class FROM readers JOIN pg_depend d ON d.refobjid = readers.oid AND d.classid = 'pg_rewrite'::regclass JOIN pg_rewrite w ON w.oid = d.objid
	)
	SELECT 'the materialized view ' || oid::regclass || ', until it is refreshed' FROM readers JOIN pg_class USING (oid) WHERE relkind = 'm' ORDER BY 1`

// holding is a definition that still holds data, whether it is live, building or retired.
type holding struct {
	ID           int
	Resource     string
	HasVersions  bool
	SeesEveryRow bool
	// Schema and Name are where its table is now. They are empty if it is gone.
	Schema, Name string
}

func (h holding) versions() string { return versionsTable(h.ID) }
func (h holding) table() string    { return pgx.Identifier{h.Schema, h.Name}.Sanitize() }
func (h holding) hasTable() bool   { return h.Name != "" }

func (h holding) label() string {
	if !h.hasTable() {
		return h.versions()
	}
	return h.Schema + "." + h.Name
}

// holdings refuses those of which an erasure could not prove that it has cleared them.
func holdings(ctx context.Context, tx pgx.Tx) ([]holding, error) {
	found, err := collect(ctx, tx, pgx.RowToStructByPos[holding], `
		SELECT id, resource_type, `+versionsExist+`, c.oid IS NULL OR operator.sees_every_row(c.oid), coalesce(nspname, ''), coalesce(relname, '')
		FROM operator.views LEFT JOIN pg_class c ON c.oid = rows_table LEFT JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid IS NOT NULL OR `+versionsExist+` ORDER BY id`)
	for _, h := range found {
		if !h.HasVersions {
			return nil, fmt.Errorf(
				"%s cannot be cleared, because %s is gone: run operator sweep, or drop it",
				h.label(),
				h.versions(),
			)
		}
		if !h.SeesEveryRow {
			return nil, fmt.Errorf("%s cannot be cleared: %w", h.label(), errHidden)
		}
	}
	return found, err
}

// lockHoldings returns the holdings, with their tables locked for writing.
func lockHoldings(ctx context.Context, tx pgx.Tx) ([]holding, error) {
	found, err := holdings(ctx, tx)
	for _, h := range found {
		tables := h.versions()
		if h.hasTable() {
			tables += ", " + h.table()
		}
		if _, err := tx.Exec(ctx, `LOCK `+tables+` IN ROW EXCLUSIVE MODE`); err != nil {
			return nil, fmt.Errorf("wait for %s: %w", h.label(), err)
		}
	}
	return found, err
}

// erasure is the resources that one request comes to. Its maps are by resource type.
type erasure struct {
	// named are kept out for good.
	named map[string][]string
	// referring refer to a named Patient, each with the latest time at which it is known to. They are kept out only
	// until a later version is another patient's, which may already be on the server.
	referring map[string]map[string]time.Time
}

// findReferring passes over Patients: one that links to an erased Patient is still someone else.
func (e *erasure) findReferring(ctx context.Context, tx pgx.Tx, all []holding) error {
	e.referring = map[string]map[string]time.Time{}
	for _, h := range all {
		if h.Resource == "Patient" {
			continue
		}
		if e.referring[h.Resource] == nil {
			e.referring[h.Resource] = map[string]time.Time{}
		}
		latest := e.referring[h.Resource]
		rows, _ := tx.Query(
			ctx,
			`SELECT resource_id, last_updated FROM `+h.versions()+` WHERE patients && $1`,
			e.named["Patient"],
		)
		var id string
		var updated time.Time
		_, err := pgx.ForEachRow(rows, []any{&id, &updated}, func() error {
			if updated.After(latest[id]) {
				latest[id] = updated
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// affected returns what must go from one holding. A later version than any that refers to the Patients stays.
func (e *erasure) affected(ctx context.Context, tx pgx.Tx, h holding) ([]string, error) {
	var ids []string
	var times []time.Time
	for id, updated := range e.referring[h.Resource] {
		ids, times = append(ids, id), append(times, updated)
	}
	return collect(ctx, tx, pgx.RowTo[string], fmt.Sprintf(`
		SELECT resource_id FROM %s WHERE resource_id = ANY ($1)
		UNION
		SELECT v.resource_id FROM unnest($2::text[], $3::timestamptz[]) r (id, updated),
			LATERAL (SELECT * FROM %[1]s WHERE resource_id = r.id OFFSET 0) v
		WHERE NOT v.hidden AND (v.deleted OR v.last_updated <= r.updated)`, h.versions()), e.named[h.Resource], ids, times)
}

// eachHolding visits what must go from each holding, and returns how much that is.
func (e *erasure) eachHolding(
	ctx context.Context,
	tx pgx.Tx,
	all []holding,
	visit func(h holding, ids []string) (rows int, err error),
) ([]projection.Cleared, error) {
	if err := e.findReferring(ctx, tx, all); err != nil {
		return nil, err
	}
	tables := []projection.Cleared{}
	for _, h := range all {
		ids, err := e.affected(ctx, tx, h)
		if err != nil {
			return nil, err
		}
		cleared := projection.Cleared{Table: h.label(), Resources: len(ids)}
		err = tx.QueryRow(
			ctx,
			`SELECT count(*) FROM `+h.versions()+` WHERE resource_id = ANY ($1) AND patients && $2 AND NOT patients <@ $2`,
			ids,
			e.named["Patient"],
		).Scan(
			&cleared.Shared,
		)
		if err != nil {
			return nil, err
		}
		cleared.Rows, err = visit(h, ids)
		if err != nil {
			return nil, err
		}
		tables = append(tables, cleared)
	}
	return tables, nil
}

func (e *erasure) preview(ctx context.Context, tx pgx.Tx) ([]projection.Cleared, error) {
	all, err := holdings(ctx, tx)
	if err != nil {
		return nil, err
	}
	return e.eachHolding(ctx, tx, all, func(h holding, ids []string) (rows int, err error) {
		if h.hasTable() {
			err = tx.QueryRow(ctx, `SELECT count(*) FROM `+h.table()+` WHERE resource_id = ANY ($1)`, ids).Scan(&rows)
		}
		return rows, err
	})
}

func (e *erasure) carryOut(ctx context.Context, tx pgx.Tx, receipt *projection.Receipt) error {
	if _, err := lockHoldings(ctx, tx); err != nil {
		return err
	}
	if err := lockExclusively(ctx, tx, lockViews); err != nil {
		return err
	}
	// From here on every writer waits, so this waits for next to nothing. A view may have been made in the meantime.
	if err := waitForLocks(ctx, tx, time.Second); err != nil {
		return err
	}
	all, err := lockHoldings(ctx, tx)
	if err != nil {
		return err
	}
	receipt.Tables, err = e.eachHolding(
		ctx,
		tx,
		all,
		func(h holding, ids []string) (int, error) { return e.clear(ctx, tx, h, ids) },
	)
	if err != nil {
		return err
	}
	// The versions are all that ties a row to its Patient, so they must not go while it stays.
	if err := e.readBack(ctx, tx); err != nil {
		return err
	}
	if err := e.keepOut(ctx, tx); err != nil {
		return err
	}
	return tx.QueryRow(
		ctx,
		`INSERT INTO operator.erasures (actor, subjects, tables) VALUES ($1, $2, $3) RETURNING id, erased_at`,
		receipt.Actor,
		len(receipt.Subjects),
		receipt.Tables,
	).Scan(
		&receipt.ID,
		&receipt.Time,
	)
}

// clear keeps the version of a resource that only refers to a Patient, so that no earlier one can take its place.
func (e *erasure) clear(ctx context.Context, tx pgx.Tx, h holding, ids []string) (rows int, err error) {
	if _, err := tx.Exec(
		ctx,
		`DELETE FROM `+h.versions()+` WHERE resource_id = ANY ($1)`,
		e.named[h.Resource],
	); err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, `UPDATE `+h.versions()+`
		SET hidden = true, patients = NULL, failure = NULL, retracted = false, writes = writes + 1 WHERE resource_id = ANY ($1)`, ids)
	if err != nil || !h.hasTable() {
		return 0, err
	}
	deleted, err := tx.Exec(ctx, `DELETE `+orphans(h), e.ids(h.Resource))
	return int(deleted.RowsAffected()), err
}

// orphans selects the rows of the resources in $1 that have no version to show for them. Here and above, OFFSET 0
// keeps the plan to a look-up for each, whatever the statistics say.
func orphans(h holding) string {
	return `FROM ` + h.table() + ` r WHERE r.resource_id = ANY ($1)
		AND NOT EXISTS (SELECT FROM ` + h.versions() + ` v WHERE v.resource_id = r.resource_id AND NOT v.hidden OFFSET 0)`
}

func (e *erasure) ids(resourceType string) []string {
	return slices.AppendSeq(slices.Clone(e.named[resourceType]), maps.Keys(e.referring[resourceType]))
}

func (e *erasure) keepOut(ctx context.Context, tx pgx.Tx) error {
	const insert = `INSERT INTO operator.erased AS e SELECT DISTINCT operator.digest($1, id), $3::boolean FROM unnest($2::text[]) id
		ON CONFLICT (digest) DO UPDATE SET for_good = e.for_good OR excluded.for_good`
	batch := new(pgx.Batch)
	for resourceType, ids := range e.named {
		batch.Queue(insert, resourceType, ids, true)
	}
	for resourceType, ids := range e.referring {
		batch.Queue(insert, resourceType, slices.Collect(maps.Keys(ids)), false)
	}
	return tx.SendBatch(ctx, batch).Close()
}

// readBack looks for the versions afresh, and for the rows of all that was found before.
func (e *erasure) readBack(ctx context.Context, tx pgx.Tx) error {
	all, err := holdings(ctx, tx)
	if err != nil {
		return err
	}
	afresh := erasure{named: e.named}
	left, err := afresh.eachHolding(ctx, tx, all, func(h holding, _ []string) (rows int, err error) {
		if h.hasTable() {
			err = tx.QueryRow(ctx, `SELECT count(*) `+orphans(h), e.ids(h.Resource)).Scan(&rows)
		}
		return rows, err
	})
	for _, table := range left {
		if table.Resources+table.Rows > 0 {
			return errors.New("some of the data is still in " + table.Table + ": look for a trigger or a rule on it")
		}
	}
	return err
}
