package mirror

import (
	"context"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// State is where a definition is in its life.
type State string

// The states.
const (
	Building State = "building"
	Live     State = "live"
	Retired  State = "retired"
)

// NoDefinition is the id of a view's newest definition while it has none.
const NoDefinition = 0

// Condition is the state of a definition's objects in the database, from best to worst.
type Condition int

// The conditions.
const (
	Intact Condition = iota
	// Outdated objects work, and are brought up to date in place.
	Outdated
	// Incomplete lacks an object that holds no data, and is mended in place.
	Incomplete
	// Broken has lost data, and is built again.
	Broken
	// Lost has no table under its name.
	Lost
)

// Definition is the stored state of one definition of one view.
type Definition struct {
	ID         int
	Name, Hash string
	State      State
	Origin     Origin
	// View is nil if it is retired, and may be if it is not writable.
	View   *view.View
	Loaded bool
	// SinceKeepalive is how long ago a replica last said that it has this definition.
	SinceKeepalive time.Duration
	Condition      Condition
	// Damage says in a few words why it is not intact.
	Damage string
}

// IsDamaged reports whether someone has dropped or altered a part of it.
func (d Definition) IsDamaged() bool { return d.Condition >= Incomplete }

func (d Definition) isRetired() bool { return d.State == Retired }

func (d Definition) target() projection.Target { return projection.Target{ID: d.ID, View: d.View} }

func (d Definition) isWritable() bool { return !d.isRetired() && d.Condition < Broken }

func (d Definition) defines(v *view.View) bool { return d.Name == v.Name && d.Hash == v.Hash() }

// Catalog stores definitions and owns their tables.
type Catalog interface {
	// Bind ties an empty database to a server, and returns the server that the database is tied to.
	Bind(ctx context.Context, url string) (bound string, err error)
	// Rebind ties the database to another server, from which each view then loads again.
	Rebind(ctx context.Context, url string) error
	// Definitions are in the order in which they were made.
	Definitions(ctx context.Context) ([]Definition, error)
	// Keepalive notes that a replica declares these definitions.
	Keepalive(ctx context.Context, ids []int) error
	// Adopt gives definitions another origin.
	Adopt(ctx context.Context, ids []int, origin Origin) error
	// Create adds a definition, unless the view's newest is no longer the given one. It retires any that is building.
	Create(ctx context.Context, v *view.View, origin Origin, newest int) error
	// Refit makes an Outdated or Incomplete definition Intact, and keeps its data.
	Refit(ctx context.Context, target projection.Target) error
	// Retire ends a definition that is building or Lost.
	Retire(ctx context.Context, d Definition) error
	// Tidy drops the tables of retired definitions, as far as it can without waiting for a lock.
	Tidy(ctx context.Context) error
	// Index makes a live table's indexes those of the target's view, unless someone else is building one there.
	Index(ctx context.Context, target projection.Target) (made []IndexChange, err error)

	// Peek and Forecast change nothing, not even an empty or older database. Peek returns the server that it is tied
	// to, if any, and the definitions that are not retired, without their View or Condition.
	Peek(ctx context.Context) (bound string, definitions []Definition, err error)
	Forecast(ctx context.Context, live int, v *view.View) (Forecast, error)
}
