package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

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

func (h holding) table() string { return quote(h.Schema, h.Name) }

func (h holding) hasTable() bool { return h.Name != "" }

func (h holding) label() string {
	if !h.hasTable() {
		return h.versions()
	}
	return h.Schema + "." + h.Name
}

// holdings refuses those of which an erasure could not prove that it has cleared them.
func holdings(ctx context.Context, tx pgx.Tx) ([]holding, error) {
	found, err := collect(ctx, tx, pgx.RowToStructByPos[holding], `
		SELECT id, resource_type, `+versionsExist+`, c.oid IS NULL OR operator.sees_every_row(c.oid),
			coalesce(nspname, ''), coalesce(relname, '')
		FROM operator.views LEFT JOIN pg_class c ON c.oid = rows_table
		LEFT JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid IS NOT NULL OR `+versionsExist+` ORDER BY id`)
	for _, h := range found {
		if !h.HasVersions {
			const text = "%s cannot be cleared, because %s is gone: run operator sweep, or drop it"
			return nil, fmt.Errorf(text, h.label(), h.versions())
		}
		if !h.SeesEveryRow {
			return nil, fmt.Errorf("%s cannot be cleared: %w", h.label(), errRowSecurity)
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
