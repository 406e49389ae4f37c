package report

// Access is what a run or a command may do to the server or the database.
type Access int

// The choices.
const (
	ReadOnly Access = iota
	Writable
)

// AccessFor is Writable, unless the run only previews.
func AccessFor(dryRun bool) Access {
	if dryRun {
		return ReadOnly
	}
	return Writable
}
