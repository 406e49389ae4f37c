package admin

import (
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/docs"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestEveryLinkOfTheManualAndOfEachRunbookEntryLeadsSomewhere(t *testing.T) {
	h := serve(troubled(), newMetrics())
	links := regexp.MustCompile(`<a href="([^"]+)"`)
	check := func(base, html string) {
		for _, link := range links.FindAllStringSubmatch(html, -1) {
			target, _ := (&url.URL{Path: base}).Parse(link[1])
			if file, inRepository := strings.CutPrefix(link[1], repository); inRepository {
				file, _, _ = strings.Cut(file, "#")
				if _, err := os.Stat("../.." + file); err != nil {
					t.Errorf("%s: %v", base, err)
				}
			}
			if target.IsAbs() {
				continue
			}
			w := get(h, target.Path)
			if w.Code != 200 ||
				target.Fragment != "" && !strings.Contains(w.Body.String(), `id="`+target.Fragment+`"`) {
				t.Errorf("%s links to %s, which is not there", base, link[1])
			}
		}
	}
	for _, kind := range report.Kinds() {
		expect.Contains(t, string(runbookEntries()[kind]), "<p>")
		check("/", string(runbookEntries()[kind]))
	}
	pages, _ := fs.Glob(docs.Pages, "*.md")
	for _, page := range pages {
		check("/docs/"+page, get(h, "/docs/"+page).Body.String())
	}
	expect.Equal(t, []bool{len(pages) > 10, get(h, "/docs/other.md").Code == 404}, []bool{true, true})
}
