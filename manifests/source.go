package manifests

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// storeTimeout is all that a database in trouble can add to a command.
const storeTimeout = 5 * time.Second

// Store keeps what is deployed.
type Store interface {
	// Deployments changes nothing, not even an empty or older database.
	Deployments(ctx context.Context) ([]Deployment, error)
}

// Source chooses the manifests of one process: its folder, or else what is deployed, or else the embedded defaults.
type Source struct {
	// Dir, Owner and Intake are the settings of those names. Each may be empty.
	Dir, Owner, Intake string
	Secrets            Secrets
	Variables          Variables
	// Store is nil without a database.
	Store Store
	// Check, if set, refuses a set that does not fit the settings.
	Check func(Set) error
}

// Origin is where a set came from.
type Origin int

// The origins.
const (
	FromFolder Origin = iota
	FromDeployment
	FromDefaults
)

// Provenance is where a set came from, and how it stands to what is deployed.
type Provenance struct {
	Origin Origin
	// InForce are the records of what is deployed that still count, the leading one first.
	InForce []Deployment
	// Unknown says why the database could not tell what is deployed.
	Unknown error
	// Trial says that a folder declares something else than what is deployed.
	Trial bool
	// Elsewhere holds the deployed Subscriptions that the set does not have.
	Elsewhere []subscriptions.Declared
	// Refused is why the folder is not in use, or not all of it.
	Refused error
}

// Deployed is the leading record of what is deployed. It is nil if there is none, or if it was not asked for.
func (p Provenance) Deployed() *Deployment {
	if len(p.InForce) == 0 {
		return nil
	}
	return &p.InForce[0]
}

// String says it in words that follow "the manifests are".
func (p Provenance) String() string {
	switch {
	case p.Origin == FromFolder:
		return "those in the folder"
	case p.Origin == FromDeployment:
		since := report.Time(p.Deployed().Since)
		return "those that " + p.Deployed().Actor + " has run since " + since + ", from the database"
	case p.Unknown != nil:
		return "the embedded defaults, since what is deployed is not known: " + p.Unknown.Error()
	}
	return "the embedded defaults"
}

// IsGuess says that these are the embedded defaults only because the database could not tell what is deployed.
func (p Provenance) IsGuess() bool { return p.Origin == FromDefaults && p.Unknown != nil }

// Problems reports a folder that was refused.
func (p Provenance) Problems() []report.Problem {
	if p.Refused == nil {
		return nil
	}
	detail := p.Refused.Error()
	if p.Origin == FromDeployment {
		detail = "the last good ones stay in force: " + detail
	}
	return []report.Problem{report.BadManifest.About(report.OfArea("manifests"), "%s", detail)}
}

// Load returns the folder or, without one, what is deployed. A folder's error may come with a part of it, as from
// Parse.
func (src Source) Load(ctx context.Context) (Set, error) {
	if src.Dir != "" {
		return src.loadFolder()
	}
	deployments, unknown := src.deployments(ctx)
	defaults, err := src.loadFolder()
	defaults.Provenance = Provenance{Origin: FromDefaults, Unknown: unknown}
	if len(deployments) == 0 {
		return defaults, err
	}
	defaults.InForce = deployments
	if !deployments[0].Chosen {
		return defaults, err
	}
	deployed, errDeployed := src.loadDeployed(deployments)
	if errDeployed != nil || deployed.hasChosen(src.Owner) {
		return deployed, errDeployed
	}
	// Nobody has chosen this owner's Subscriptions, but the views are not divided by owner.
	defaults.Views, defaults.ViewFiles = deployed.Views, deployed.ViewFiles
	defaults.Default = false
	return defaults, err
}

// LoadLastGood is Load for what must work while a folder is bad. It then returns what is deployed, if that is known.
func (src Source) LoadLastGood(ctx context.Context) (Set, error) {
	set, refused := src.Load(ctx)
	if refused == nil || src.Dir == "" {
		return set, refused
	}
	set.Refused = refused
	deployments, _ := src.deployments(ctx)
	if len(deployments) == 0 {
		return set, refused
	}
	deployed, err := src.loadDeployed(deployments)
	if _, unowned := deployed.Select(src.Owner); err != nil || unowned != nil {
		return set, refused
	}
	deployed.Refused = refused
	return deployed, nil
}

// Compare adds how a set stands to what is deployed.
func (src Source) Compare(ctx context.Context, set Set) Set {
	if set.Origin == FromDeployment || set.Unknown != nil {
		return set
	}
	deployments, unknown := src.deployments(ctx)
	set.Unknown = unknown
	if len(deployments) == 0 {
		return set
	}
	set.InForce = deployments
	deployed, err := merge(deployments)
	if set.Origin == FromDefaults {
		set.Intake = cmp.Or(set.Intake, deployed.Intake)
	}
	set.Trial = set.Origin == FromFolder && (err != nil || !set.declaresSame(deployed, src.Owner))
	set.Elsewhere = slices.DeleteFunc(deployed.WithIntake().Subscriptions, func(d subscriptions.Declared) bool {
		return slices.ContainsFunc(set.Subscriptions, func(own subscriptions.Declared) bool {
			return own.Tag.Same(d.Tag)
		})
	})
	return set
}

// deployments returns the records that are in force.
func (src Source) deployments(ctx context.Context) ([]Deployment, error) {
	if src.Store == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	deployments, err := src.Store.Deployments(ctx)
	return inForce(deployments), err
}

// Owners are those that have a Deployment of their own.
func (p Provenance) Owners() (names []string) {
	for _, d := range p.InForce {
		if d.Owner != "" {
			names = append(names, d.Owner)
		}
	}
	return names
}

func (src Source) loadFolder() (Set, error) {
	folder, err := Read(src.Dir)
	if err != nil {
		return Set{}, err
	}
	set, err := folder.Parse(src.Secrets, src.Variables)
	set.Intake, set.Default = src.Intake, src.Dir == ""
	for i := range set.Subscriptions {
		set.Subscriptions[i].Default = set.Default
	}
	if err == nil {
		_, err = set.Select(src.Owner)
	}
	if err == nil && src.Check != nil {
		err = src.Check(set)
	}
	return set, err
}

func (src Source) loadDeployed(deployments []Deployment) (Set, error) {
	set, err := merge(deployments)
	set.Intake = cmp.Or(src.Intake, set.Intake)
	set.Provenance = Provenance{Origin: FromDeployment, InForce: deployments}
	if err == nil && src.Check != nil {
		err = src.Check(set)
	}
	return set, err
}

// hasChosen reports whether somebody chose what is deployed for one owner, or for any.
func (s Set) hasChosen(owner string) bool {
	if owner == "" || s.Deployed().Owner == "" {
		return true
	}
	return slices.ContainsFunc(s.Subscriptions, func(d subscriptions.Declared) bool {
		return d.Owner == owner && !d.Default
	})
}
