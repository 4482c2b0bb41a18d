package integration

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	sdkFolder = ".."
	module    = "postern.invalid/postern"
	version   = "v0.1.0"
)

// The two ways share the example's topic, so they run in turn.
func TestTheReadmesExampleRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	t.Run("from a packed module", func(t *testing.T) {
		runExample(t, "go get "+module+"@"+version, "GOPROXY=file://"+packedProxy(t))
	})
	t.Run("by the README's own command", func(t *testing.T) {
		checkout, err := filepath.Abs(filepath.Join(sdkFolder, "../../.."))
		must(t, err)
		runExample(t, readmeBlock(t, "sh"), "GOPROXY=off", "CHECKOUT="+checkout)
	})
}

func runExample(t *testing.T, install string, variables ...string) {
	project := t.TempDir()
	must(t, os.WriteFile(filepath.Join(project, "main.go"), []byte(readmeBlock(t, "go")), 0o644))
	shell := exec.CommandContext(testContext(t), "sh", "-ec", "go mod init example\n"+install+"\ngo run .")
	shell.Dir = project
	shell.Env = append(os.Environ(), "POSTERN_URL="+local.nodes[1].http, "GOMODCACHE="+t.TempDir(),
		"GOFLAGS=-modcacherw", "GOSUMDB=off", "GONOPROXY=none", "GOWORK=off", "GOTOOLCHAIN=local")
	shell.Env = append(shell.Env, variables...)
	var diagnostics strings.Builder
	shell.Stderr = &diagnostics

	output, err := shell.Output()

	if err != nil {
		t.Fatalf("%v\n%s", err, &diagnostics)
	}
	wantEqual(t, "the output", string(output), "hello, world\n")
}

// readmeBlock returns the README's first fenced block in the language.
func readmeBlock(t *testing.T, language string) string {
	readme, err := os.ReadFile(filepath.Join(sdkFolder, "README.md"))
	must(t, err)
	_, rest, _ := strings.Cut(string(readme), "```"+language+"\n")
	block, _, found := strings.Cut(rest, "```")
	wantEqual(t, "whether the README has a block of "+language, found, true)
	return block
}

// packedProxy returns a folder in the layout of a module proxy, which holds the SDK alone.
func packedProxy(t *testing.T) string {
	proxy, sdk := t.TempDir(), os.DirFS(sdkFolder)
	stem := filepath.Join(proxy, module, "@v", version)
	must(t, os.MkdirAll(filepath.Dir(stem), 0o755))
	goMod, err := fs.ReadFile(sdk, "go.mod")
	must(t, err)
	must(t, os.WriteFile(stem+".mod", goMod, 0o644))
	must(t, os.WriteFile(stem+".info", []byte(`{"Version":"`+version+`"}`), 0o644))

	file, err := os.Create(stem + ".zip")
	must(t, err)
	defer file.Close()
	archive := zip.NewWriter(file)
	must(t, fs.WalkDir(sdk, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(sdk, path)
		must(t, err)
		packed, err := archive.Create(module + "@" + version + "/" + path)
		must(t, err)
		_, err = packed.Write(content)
		return err
	}))
	must(t, archive.Close())
	return proxy
}
