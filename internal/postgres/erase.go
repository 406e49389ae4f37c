package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

const (
	// tableWait is how long an erasure waits for a table, such as one on which an index is being built. It holds up
	// no reader or writer meanwhile.
	tableWait = time.Minute
	// eraseAttempts allows for a swap, which takes a table from under it.
	eraseAttempts = 3
)

// Erase removes resources, and whatever refers to the Patients among them, from every definition of every view, and
// keeps them out. Unless confirmed, it only counts, and takes no lock. A large erasure goes in shares, each of which is
// whole, and has no write in flight while it removes.
func (p Projection) Erase(
	ctx context.Context, subjects []projection.Ref, actor string, confirmed bool,
) (projection.Receipt, error) {
	receipt := projection.Receipt{Actor: actor, Time: time.Now(), Tables: []projection.Cleared{}}
	whole := &request{named: map[projection.Ref]bool{}, counted: map[countedVersion]bool{}}
	for _, subject := range subjects {
		receipt.Subjects = append(receipt.Subjects, subject.String())
		whole.named[subject] = true
	}
	shares, err := p.share(ctx, subjects)
	if err != nil {
		return receipt, err
	}
	eraseShare := p.previewShare
	if confirmed {
		eraseShare = p.eraseShare
	}
	for _, share := range shares {
		receipt, err = eraseShare(ctx, newErasure(share, whole), receipt)
		if err != nil && receipt.ID != 0 && len(shares) > 1 {
			return receipt, fmt.Errorf("only a part is erased, so run the same command again: %w", err)
		}
		if err != nil {
			return receipt, err
		}
	}
	err = p.withTables(ctx, "look for copies", func(tx pgx.Tx) error { return noteCopies(ctx, tx, &receipt) })
	receipt.Confirmed = confirmed && err == nil
	return receipt, err
}

func (p Projection) previewShare(
	ctx context.Context,
	e *erasure,
	soFar projection.Receipt,
) (projection.Receipt, error) {
	var tables []projection.Cleared
	err := p.withTables(ctx, "erase", func(tx pgx.Tx) (err error) {
		tables, err = e.preview(ctx, tx)
		return err
	})
	return soFar.With(tables), err
}

// eraseShare ends with a read after the commit.
func (p Projection) eraseShare(ctx context.Context, e *erasure, soFar projection.Receipt) (projection.Receipt, error) {
	if e.subjects > 1 {
		if err := p.settlePatients(ctx); err != nil {
			return soFar, err
		}
	}
	var receipt projection.Receipt
	err := p.withTables(ctx, "erase", func(tx pgx.Tx) error {
		tables, err := e.carryOut(ctx, tx)
		if err != nil {
			return err
		}
		receipt = soFar.With(tables)
		return recordErasure(ctx, tx, &receipt, e.subjects)
	})
	if err != nil {
		return soFar, err
	}
	return receipt, p.withTables(ctx, "read the erasure back", func(tx pgx.Tx) error { return e.readBack(ctx, tx) })
}

// recordErasure adds a share's subjects to the one record of its erasure, which the first share makes.
func recordErasure(ctx context.Context, tx pgx.Tx, receipt *projection.Receipt, subjects int) error {
	if receipt.ID != 0 {
		const update = `UPDATE operator.erasures SET subjects = subjects + $2, tables = $3 WHERE id = $1`
		_, err := tx.Exec(ctx, update, receipt.ID, subjects, receipt.Tables)
		return err
	}
	const insert = `INSERT INTO operator.erasures (actor, subjects, tables) VALUES ($1, $2, $3) RETURNING id, erased_at`
	return tx.QueryRow(ctx, insert, receipt.Actor, subjects, receipt.Tables).Scan(&receipt.ID, &receipt.Time)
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

// noteCopies names the materialized views that users have made from the operator's tables, at any remove, and the
// publications that have any of those tables.
func noteCopies(ctx context.Context, tx pgx.Tx, receipt *projection.Receipt) (err error) {
	receipt.NotCleared, err = collect(ctx, tx, pgx.RowTo[string], `
		WITH RECURSIVE readers (oid) AS (
			SELECT rows_table::oid FROM operator.views
			UNION
			SELECT w.ev_class FROM readers
			JOIN pg_depend d ON d.refobjid = readers.oid AND d.classid = 'pg_rewrite'::regclass
			JOIN pg_rewrite w ON w.oid = d.objid
		)
		SELECT 'the materialized view ' || oid::regclass || ', until it is refreshed'
		FROM readers JOIN pg_class USING (oid) WHERE relkind = 'm'
		UNION
		SELECT format('the subscribers of the publication %I, which were not checked', pubname)
		FROM (`+publishedSQL+`) published WHERE relid IN (SELECT rows_table FROM operator.views)
		ORDER BY 1`)
	return err
}
