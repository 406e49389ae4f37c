package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// Refit implements mirror.Catalog.
func (c Catalog) Refit(ctx context.Context, target projection.Target) error {
	if err := c.takeOver(ctx, target); err != nil {
		return err
	}
	name := target.View.Name
	return c.changeView(ctx, "refit the view "+name, name, func(tx pgx.Tx) error {
		found, err := findObjects(ctx, tx, `id = $1 AND objects_version <= $2`, target.ID, objectsVersion)
		if err != nil || len(found) == 0 {
			return err
		}
		o := found[0]
		o.columns = target.View.OwnColumns()
		return refit(ctx, tx, o)
	})
}

// takeOver gives the service's role the tables that another has made. Only a role with more rights than the service's
// can do this, and only such a role can have made it necessary.
func (c Catalog) takeOver(ctx context.Context, target projection.Target) error {
	name := target.View.Name
	err := c.transact(ctx, "take over the view "+name, func(tx pgx.Tx) error {
		if err := waitForLocks(ctx, tx, briefWait); err != nil {
			return err
		}
		needed, err := objects{id: target.ID}.holds(ctx, tx, otherOwner)
		if err != nil || !needed {
			return err
		}
		_, err = tx.Exec(ctx, `SELECT operator.hand_over(`+ownerSQL+`)`)
		return err
	})
	if sqlState(err) == insufficientRights {
		const text = "the tables of the view %s belong to another role: operator doctor gives the statement to run"
		return fmt.Errorf(text, name)
	}
	return err
}

func refit(ctx context.Context, tx pgx.Tx, o objects) error {
	hasProjection, err := o.holds(ctx, tx, projectionInPlace)
	if err != nil {
		return err
	}
	if !hasProjection {
		if err := refuseTaken(ctx, tx, o.Projection()); err != nil {
			return err
		}
	}
	if err := o.install(ctx, tx); err != nil {
		return err
	}
	if !hasProjection {
		if err := revokeAll(ctx, tx, o.Projection()); err != nil {
			return err
		}
	}
	_, err = tx.Exec(ctx, `UPDATE operator.views SET objects_version = $2 WHERE id = $1`, o.id, objectsVersion)
	return err
}
