package oncall

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var screenshots = flag.String("screenshots", "", "a folder for screenshots of the status page")

type object = map[string]any

// browser is a tab of Chromium, driven by WebDriver.
type browser struct {
	*scene
	driver rig.FHIR
}

// openPage shows the daemon's page to a reader in Tokyo.
func (s *scene) openPage() browser {
	driver, err := stack.StartProgram("chromedriver", func(port int) []string {
		return []string{"chromedriver", "--port=" + strconv.Itoa(port)}
	})
	s.Cleanup(driver.Close)
	rig.Must(s, err)
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	b := browser{s, rig.FHIR{T: s, URL: driver.Origin()}}
	capabilities := object{"goog:chromeOptions": object{"args": args}, "goog:loggingPrefs": object{"browser": "SEVERE"}}
	id := b.post("session", object{"capabilities": object{"alwaysMatch": capabilities}}).Get("sessionId").Str
	sessions := b.driver
	s.Cleanup(func() { sessions.Do("DELETE", "session/"+id, "") })
	b.driver.URL += "/session/" + id
	b.devTools("Emulation.setTimezoneOverride", object{"timezoneId": "Asia/Tokyo"})
	b.devTools("Browser.grantPermissions", object{"permissions": []string{"clipboardReadWrite"}})
	b.resize(1160, 900)
	b.post("url", object{"url": s.daemon.Admin().URL})
	return b
}

func (b browser) post(path string, body object) gjson.Result {
	b.Helper()
	text, err := json.Marshal(body)
	rig.Must(b, err)
	return b.driver.OK("POST", path, string(text)).Get("value")
}

func (b browser) devTools(command string, params object) gjson.Result {
	return b.post("goog/cdp/execute", object{"cmd": command, "params": params})
}

func (b browser) resize(width, height int) {
	b.devTools("Emulation.setDeviceMetricsOverride",
		object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 700})
}

// eval returns the value of a JavaScript expression, in which $ finds an element.
func (b browser) eval(expression string) gjson.Result {
	b.Helper()
	script := "const $ = (selector) => document.querySelector(selector); return " + expression
	return b.post("execute/sync", object{"script": script, "args": []any{}})
}

// text is what a reader can see of an element.
func (b browser) text(selector string) string {
	b.Helper()
	element := "$(" + strconv.Quote(selector) + ")"
	return b.eval(element + "?.checkVisibility() ? " + element + ".innerText : ''").Str
}

func (b browser) awaitText(selector, part string) string {
	b.Helper()
	var text string
	rig.Eventually(b, selector+" shows "+part, func() bool {
		text = b.text(selector)
		return strings.Contains(text, part)
	})
	return text
}

func (b browser) click(selector string) {
	b.Helper()
	found := b.post("element", object{"using": "css selector", "value": selector})
	b.post("element/"+found.Get("@values.0").Str+"/click", object{})
}

// errors are what the console has had since they were last asked for.
func (b browser) errors() string {
	return b.post("se/log", object{"type": "browser"}).Get("#.message").Raw
}

func (b browser) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	size := b.eval("({width: innerWidth, height: document.documentElement.scrollHeight})")
	clip := object{"x": 0, "y": 0, "scale": 1, "width": size.Get("width").Num, "height": size.Get("height").Num}
	shot := b.devTools("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": clip})
	png, err := base64.StdEncoding.DecodeString(shot.Get("data").Str)
	rig.Must(b, err)
	rig.Must(b, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}
