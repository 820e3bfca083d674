//! Headless Chromium, driven over its DevTools pipe: it opens a report, presses keys and says what is on the page.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const FLAGS: [&str; 7] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];
/// A change of the address is drawn in one frame, and what depends on sizes in the next.
const SETTLE: &str = "(async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) })()";

pub struct Browser {
    chromium: Child,
    messages: BufReader<ChildStdout>,
    folder: String,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Browser {
        let mut command = Command::new("sh");
        // It reads descriptor 3 and writes descriptor 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >chromium.log 2>&1"#, "sh"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", sandbox.path("chromium").display()));
        // Chromium refuses to start as root with its sandbox on.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg("about:blank").current_dir(&sandbox.root);
        let mut chromium = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let messages = BufReader::new(chromium.stdout.take().unwrap());
        let folder = format!("file://{}", sandbox.root.display());
        let mut browser = Browser { chromium, messages, folder, session: None, calls: 0 };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.set_width(1280);
        browser
    }

    pub fn set_width(&mut self, width: u32) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Loads it anew, as a link from elsewhere would.
    pub fn open(&mut self, address: &str) -> &mut Browser {
        for url in ["about:blank".to_owned(), format!("{}/{address}", self.folder)] {
            self.call("Page.navigate", json!({"url": url}));
            self.eval("document.readyState === 'complete' || new Promise(done => onload = () => done())");
        }
        self.eval(SETTLE);
        self
    }

    /// `code` is the key's number, such as 13 for Enter.
    pub fn press(&mut self, key: &str, code: u8) -> &mut Browser {
        let text = match key {
            "Enter" => "\r",
            _ if key.len() == 1 => key,
            _ => "",
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
        self.eval(SETTLE);
        self
    }

    pub fn click(&mut self, selector: &str) -> &mut Browser {
        self.eval(&format!("document.querySelector({}).click(); {SETTLE}", json!(selector)));
        self
    }

    /// The visible text of each element that matches, with single spaces between its words.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts =
            self.eval(&format!(r"{all}.map(it => (it.innerText ?? it.textContent).replace(/\s+/g, ' ').trim())"));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, text: &str) -> &mut Browser {
        let texts = self.texts(selector);
        assert!(texts.iter().any(|it| it.contains(text)), "no `{text}` in {selector}: {texts:#?}");
        self
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        let request = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", request);
        assert!(answer.get("exceptionDetails").is_none(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// An exception in the page fails the test, as does a request that its policy refused.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.chromium.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.messages.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium ended, or did not start");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            let is_error = message["params"]["entry"]["level"] == "error" || message.get("error").is_some();
            assert!(!is_error && message["method"] != "Runtime.exceptionThrown", "{message}");
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the pipe first, and Chromium then ends.
        self.chromium.wait().ok();
    }
}
