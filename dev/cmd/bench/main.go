// Command bench drives the built binary, and measures each baseline in the same run. It prints a Markdown table.
package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

type bench struct {
	t        rig.T
	operator rig.Operator
	postgres *stack.Postgres
	// The rest is set by startHAPI.
	*stack.Stack
	hapi   rig.FHIR
	views  string
	copies int
	// The rates at 200,000 resources, for the larger size to be compared with.
	loadRate, catchUpRate float64
}

func main() {
	const usual = "view,instant,renew-memory,erase,erase-many,counts,scaling,load,hints,queue,commands,costs,renew"
	only := flag.String("only", usual, "the parts to run; there are also day, verify-parts, and after load, large")
	flag.Parse()
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 100
	http.DefaultTransport.(*http.Transport).MaxIdleConns = 0
	rig.Main(func(t rig.T) {
		switch flag.Arg(0) { // A baseline runs in a process of its own, as the operator does.
		case "per-event":
			rig.Must(t, http.ListenAndServe(flag.Arg(1), newPerEvent(t, flag.Arg(2), flag.Arg(3))))
		case "bare-renewal":
			bareRenewal(rig.FHIR{T: t, URL: flag.Arg(1), Token: flag.Arg(2)}, flag.Arg(3))
			return
		}
		b := &bench{t: t, operator: rig.Built(t)}
		var err error
		b.postgres, err = stack.StartPostgres(true)
		t.Cleanup(b.postgres.Close)
		rig.Must(t, err)
		parts := map[string]func(){
			"view":         b.view,
			"instant":      b.instant,
			"renew-memory": b.renewInMemory,
			"erase":        b.erase,
			"erase-many":   b.eraseMany,
			"counts":       b.counts,
			"scaling":      b.scaling,
			"day":          b.day,
			"costs":        b.costs,
			"verify-parts": b.verifyInParts,
			"load":         b.load,
			"hints":        b.hints,
			"queue":        b.queue,
			"commands":     b.commands,
			"renew":        b.renewOnHAPI,
			"large":        b.large,
		}
		fmt.Printf("%d cores, %s/%s, %s\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
		fmt.Print("| Path | Operator | Baseline | Ratio |\n|---|---|---|---|\n")
		for name := range strings.SplitSeq(*only, ",") {
			if parts[name] == nil {
				t.Fatalf("no part is named %q", name)
			}
			parts[name]()
		}
	})
}

func row(path, operator, baseline, ratio string) {
	fmt.Printf("| %s | %s | %s | %s |\n", path, operator, baseline, ratio)
}

func rate(perSecond float64) string { return fmt.Sprintf("%.0f/s", perSecond) }

func compare(path string, operator, baseline float64, baselineName, note string) {
	row(path, rate(operator)+note, rate(baseline)+", "+baselineName, fmt.Sprintf("%.2f", operator/baseline))
}

func timed(work func()) time.Duration {
	started := time.Now()
	work()
	return time.Since(started)
}

func perSecond(n int, work func()) float64 { return float64(n) / timed(work).Seconds() }

func percentile[T float64 | time.Duration](samples []T, p int) T {
	return slices.Sorted(slices.Values(samples))[len(samples)*p/100]
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// median times something several times.
func median(times int, work func()) time.Duration {
	samples := make([]time.Duration, times)
	for i := range samples {
		samples[i] = timed(work)
	}
	return percentile(samples, 50)
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// measure runs a command that handles n resources, and returns its rate and, on Linux, its peak resident memory.
func measure(o rig.Operator, n int, args ...string) (perSecond float64, memory string) {
	started := time.Now()
	p := o.Start(args...)
	for ; p.Running(); time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		if match := peakPattern.FindSubmatch(status); match != nil {
			kilobytes, _ := strconv.Atoi(string(match[1]))
			memory = fmt.Sprintf(", %d MB", kilobytes*1024/1e6)
		}
	}
	p.Expect(0)
	return float64(n) / time.Since(started).Seconds(), memory
}

// expect fails the run unless a query gives the number, since the speed of a wrong result means nothing.
func (b *bench) expect(database, sql string, want int) {
	if got := rig.SQL(b.t, database, sql)[0]; got != strconv.Itoa(want) {
		b.t.Fatalf("%s gives %s, not %d", sql, got, want)
	}
}
