package report

import "slices"

// Kind names a sort of problem. To add one, give it a constant, a place in worstFirst, a row in kinds, and a heading in
// the runbook.
type Kind string

// Problems of Subscriptions.
const (
	Missing     Kind = "missing"
	Drifted     Kind = "drifted"
	Conflict    Kind = "conflict"
	Off         Kind = "off"
	Errored     Kind = "error"
	Stuck       Kind = "stuck"
	Refused     Kind = "refused"
	Contested   Kind = "contested"
	NotHeld     Kind = "not-held"
	BadCriteria Kind = "bad-criteria"
	Mismatched  Kind = "mismatched"
	Unadopted   Kind = "unadopted"
	Abandoned   Kind = "abandoned"
	Incomplete  Kind = "incomplete"
)

// Problems of due events.
const (
	Uncovered   Kind = "uncovered"
	Doubled     Kind = "doubled"
	Expiring    Kind = "expiring"
	Clamped     Kind = "clamped"
	Claimed     Kind = "claimed"
	Untraceable Kind = "untraceable"
	Unsupported Kind = "unsupported"
)

// Problems of deliveries.
const (
	Silent    Kind = "silent"
	Missed    Kind = "missed"
	Unhandled Kind = "unhandled"
)

// Problems of views and queues.
const (
	Unevaluable Kind = "unevaluable"
	Blocked     Kind = "blocked"
	Damaged     Kind = "damaged"
	Superseded  Kind = "superseded"
	Undeclared  Kind = "undeclared"
	MassRemoval Kind = "mass-removal"
	Unreadable  Kind = "unreadable"
	Lagging     Kind = "lagging"
	Stalled     Kind = "stalled"
	Poisoned    Kind = "poison"
)

// Problems of the operator itself.
const (
	Paused      Kind = "paused"
	Failing     Kind = "failing"
	Overdue     Kind = "overdue"
	BadManifest Kind = "bad-manifest"
)

// worstFirst starts with what costs every patient their messages, and has a cause before its effects.
var worstFirst = []Kind{
	BadCriteria, Silent, Off, Errored, Missing, Stuck, Doubled, Drifted, Mismatched, Stalled,
	Failing, Overdue,
	Uncovered, Unsupported, Missed, Unhandled, Poisoned, Claimed, Untraceable,
	Conflict, Abandoned, Refused, Contested, NotHeld, Incomplete, BadManifest, Unadopted, Expiring,
	Damaged, MassRemoval, Unreadable, Unevaluable, Lagging, Blocked, Superseded, Undeclared,
	Clamped, Paused,
}

// Kinds lists them all, worst first.
func Kinds() []Kind { return slices.Clone(worstFirst) }

// Severity is what a problem means for the command that finds it.
type Severity int

// The severities.
const (
	// NeedsAPerson is exit code 1: the command did its job, and found something.
	NeedsAPerson Severity = iota
	// FailsTheJob is exit code 2: what was asked for cannot be done.
	FailsTheJob
)

// traits is all that belongs to a kind.
type traits struct {
	severity Severity
	// next is the usual command to type, with SUBJECT for the subject's name.
	next string
	// outlasts is set for a problem that only a run that writes can find. It says whether one that was recorded may
	// still hold, in the light of a dry run that has found nothing about its subject.
	outlasts func(dryRun Run, subject Subject) bool
	// explains says that a recorded one says more than whatever a dry run finds about its subject.
	explains bool
	// staleIn lists the jobs whose record of it is not to be believed, since the stored state or another job is newer.
	staleIn []string
}

// ShowPods is what to type if the service may be down.
const ShowPods = "kubectl get pods -l app.kubernetes.io/name=fhir-operator"

var kinds = map[Kind]traits{
	Missing:     {next: "operator reconcile SUBJECT"},
	Drifted:     {next: "operator diff"},
	Conflict:    {next: "operator export"},
	Off:         {next: "operator reconcile SUBJECT --reactivate"},
	Errored:     {next: "operator reconcile SUBJECT --reactivate"},
	Stuck:       {next: "operator doctor"},
	Refused:     {next: "operator validate", severity: FailsTheJob},
	Contested:   {next: "operator reconcile SUBJECT", outlasts: whileItDiffers},
	NotHeld:     {next: "operator diff", outlasts: whileItDiffers, explains: true},
	BadCriteria: {next: "operator stop SUBJECT --reason WHY"},
	Mismatched:  {next: "operator validate"},
	Unadopted:   {next: "operator export --dir declarations", staleIn: []string{JobVerify}},
	Abandoned:   {next: "operator release SUBJECT --reason WHY"},
	Incomplete:  {next: "operator doctor"},

	Uncovered:   {next: "operator renew --subscribe SUBJECT"},
	Doubled:     {next: "operator renew --dedupe SUBJECT"},
	Expiring:    {next: "operator renew SUBJECT"},
	Clamped:     {next: "operator export", outlasts: always},
	Claimed:     {next: "operator renew --subscribe --force SUBJECT", explains: true},
	Untraceable: {next: "operator doctor", outlasts: whileAnyIs(Uncovered)},
	Unsupported: {next: "operator doctor", outlasts: always},

	Silent:    {next: "operator doctor"},
	Missed:    {next: "operator missed SUBJECT"},
	Unhandled: {next: "operator missed SUBJECT"},

	Unevaluable: {next: "operator view FILE RESOURCE.json", staleIn: Jobs()},
	Blocked:     {next: "operator sweep"},
	Damaged:     {next: "operator sweep", staleIn: Jobs()},
	Superseded:  {next: "operator sweep --rebuild", staleIn: []string{JobVerify}},
	Undeclared: {
		next:    `psql "$OPERATOR_DATABASE_URL" -c 'DROP VIEW "SUBJECT_projection"; DROP TABLE "SUBJECT"'`,
		staleIn: []string{JobVerify},
	},
	MassRemoval: {next: "operator verify --yes", staleIn: []string{JobSweep}},
	Unreadable:  {next: "operator verify", staleIn: []string{JobSweep}},
	Lagging:     {next: "operator sweep", staleIn: Jobs()},
	Stalled:     {next: "operator queues peek SUBJECT"},
	Poisoned:    {next: "operator queues peek SUBJECT"},

	Paused:      {next: "operator resume SUBJECT", staleIn: Jobs()},
	Failing:     {next: "operator doctor"},
	Overdue:     {next: ShowPods},
	BadManifest: {next: "operator validate"},
}

func always(Run, Subject) bool { return true }

func whileItDiffers(dryRun Run, subject Subject) bool {
	return slices.ContainsFunc(dryRun.Changes, func(c Change) bool { return c.Subject == subject })
}

func whileAnyIs(kind Kind) func(Run, Subject) bool {
	return func(dryRun Run, _ Subject) bool { return dryRun.Found(kind) }
}

// Severity is the kind's.
func (k Kind) Severity() Severity { return kinds[k].severity }
