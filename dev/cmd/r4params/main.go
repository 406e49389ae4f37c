// Command r4params prints the table of FHIR R4 search parameters that package subscriptions embeds. It reads the
// specification's SearchParameters from the jar in which HAPI ships them:
//
//	go run ./dev/cmd/r4params dev/hapi/target/lib/hapi-fhir-validation-resources-r4-8.8.0.jar >subscriptions/r4.txt
package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: r4params JAR")
	}
	jar, err := zip.OpenReader(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	text, err := fs.ReadFile(jar, "org/hl7/fhir/r4/model/sp/search-parameters.json")
	if err != nil {
		log.Fatal(err)
	}
	byType := map[string][]string{}
	for _, parameter := range gjson.GetBytes(text, "entry.#.resource").Array() {
		for _, base := range parameter.Get("base").Array() {
			byType[base.Str] = append(byType[base.Str], parameter.Get("code").Str+":"+kind(parameter, base.Str))
		}
	}
	fmt.Println("# Derived by dev/cmd/r4params from the HL7 FHIR R4 (4.0.1) SearchParameters, which are CC0.")
	fmt.Println("# A line is a resource type, then parameter:kind pairs.",
		"A date parameter that only finds Periods has the kind period.")
	for _, resourceType := range slices.Sorted(maps.Keys(byType)) {
		slices.Sort(byType[resourceType])
		fmt.Println(resourceType, strings.Join(byType[resourceType], " "))
	}
}

var period = regexp.MustCompile(`(?i)period\)*$`)

// kind is a parameter's type on one resource type. The specification ends the name of nearly every Period in "period".
func kind(parameter gjson.Result, resourceType string) string {
	if parameter.Get("type").Str != "date" {
		return parameter.Get("type").Str
	}
	for path := range strings.SplitSeq(parameter.Get("expression").Str, " | ") {
		if strings.HasPrefix(strings.TrimPrefix(path, "("), resourceType+".") && !period.MatchString(path) {
			return "date"
		}
	}
	return "period"
}
