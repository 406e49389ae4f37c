package kube

import (
	"crypto/x509"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var withImage = flag.Bool("image", false, "build the image with buildah, and run it")

func TestTheImageRunsTheMainJobAsItsOwnUser(t *testing.T) {
	if !*withImage {
		t.Skip("run make image")
	}
	store := t.TempDir()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command("buildah", "--root", store+"/root", "--runroot", store+"/run", "--storage-driver", "vfs")
		cmd.Args = append(cmd.Args, args...)
		cmd.Env = append(cmd.Environ(), "BUILDAH_ISOLATION=chroot")
		return cmd
	}
	buildah := func(args ...string) string {
		t.Helper()
		output, err := command(args...).CombinedOutput()
		if err != nil {
			t.Fatalf("buildah %v: %v: %s", args, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	buildah("build", "--pull=never", "--tag", "fhir-operator", "../..")
	buildah("from", "--pull=never", "--name", "pod", "fhir-operator")
	t.Cleanup(func() { buildah("rm", "pod") })
	config := gjson.Get(buildah("inspect", "--type", "image", "fhir-operator"), "OCIv1.config")
	entrypoint, main := config.Get("Entrypoint.0").Str, config.Get("Cmd.0").Str
	if version := buildah("run", "pod", "--", entrypoint, "version"); strings.Contains(version, "unknown") {
		t.Error(version)
	}
	roots, err := os.ReadFile(buildah("mount", "pod") + "/etc/ssl/certs/ca-certificates.crt")
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("it has no root certificates: %v", err)
	}

	services, err := stack.Start(stack.QuickToStart)
	rig.Must(t, err)
	t.Cleanup(services.Close)
	server := rig.FHIR{T: t, URL: services.HAPIURL}
	server.Put(rig.BP("a", "p1", "final", 120, 80))
	admin := rig.FHIR{T: t, URL: "http://127.0.0.1:" + strconv.Itoa(stack.FreePort())}
	inPod := []string{"run", "--env", "OPERATOR_ADMIN_LISTEN=" + strings.TrimPrefix(admin.URL, "http://")}
	for _, setting := range services.Env("postgres") {
		inPod = append(inPod, "--env", setting)
	}
	inPod = append(inPod, "pod", "--", entrypoint)
	service := command(append(inPod, main)...)
	service.SysProcAttr = stack.Tethered(syscall.SIGKILL)
	rig.Must(t, service.Start())
	t.Cleanup(func() {
		_ = service.Process.Signal(syscall.SIGTERM)
		_ = service.Wait()
	})
	rig.Eventually(t, "the Subscriptions are as declared", server.AsDeclared)
	rig.Eventually(t, "all is well", func() bool {
		return admin.OK("GET", "status", "").Get("[healthy,heartbeat.state,views.0.rows.count]").Raw ==
			`[true,"delivering",1]`
	})
	if status := buildah(append(inPod, "status")...); !strings.Contains(status, "operator@") {
		t.Errorf("the audit trail does not name its user:\n%s", status)
	}
	if user := userOf(t, service.Process.Pid); user != "65532" {
		t.Errorf("it runs as %s", user)
	}
}

// userOf returns the id under which a process's last descendant runs.
func userOf(t *testing.T, pid int) string {
	if child, err := exec.Command("pgrep", "--newest", "--parent", strconv.Itoa(pid)).Output(); err == nil {
		pid, err = strconv.Atoi(strings.TrimSpace(string(child)))
		rig.Must(t, err)
		return userOf(t, pid)
	}
	user, err := exec.Command("ps", "-o", "uid=", "-p", strconv.Itoa(pid)).Output()
	rig.Must(t, err)
	return strings.TrimSpace(string(user))
}
