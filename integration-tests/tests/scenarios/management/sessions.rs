use postern_integration_tests::{Cluster, Web, wait_until};
use serde_json::json;

use super::add_user;

#[test]
fn a_cookie_works_on_any_node_and_only_with_the_consoles_header_until_the_password_changes() {
    let cluster = Cluster::start(3);
    let (api, [first, second]) = (
        cluster[1].api(),
        [1, 2].map(|node| Web::at(cluster[node].api().url)),
    );
    add_user(&api, "ada");
    let login = json!({ "username": "ada", "password": "ada" });
    first
        .post("session", &login)
        .fails(403, "X-Postern-Console");
    let answer = first
        .with("X-Postern-Console", "1")
        .with("X-Forwarded-Proto", "https")
        .post("session", &login);
    let (cookie, attributes) = answer
        .header("set-cookie")
        .unwrap()
        .split_once(';')
        .unwrap();
    assert!(
        ["HttpOnly", "SameSite=Strict", "Secure"]
            .iter()
            .all(|attribute| attributes.contains(attribute)),
        "{attributes}"
    );

    let browser = second.with("Cookie", &format!("theme=dark; {cookie}"));
    assert_eq!(browser.get("whoami").expect(200)["name"], "ada");
    browser
        .put("queues/%2F/q", "")
        .fails(403, "X-Postern-Console");
    let console = browser.with("X-Postern-Console", "1");
    console
        .with("Origin", "https://elsewhere.example")
        .put("queues/%2F/q", "")
        .fails(403, "Origin");
    console
        .with("Sec-Fetch-Site", "same-site")
        .put("queues/%2F/q", "")
        .fails(403, "Origin");
    console.put("queues/%2F/q", "").expect(201);
    // The claim of the local guest, with ada's signature.
    let forged = format!(
        "postern_session=eyJ1c2VyIjoiZ3Vlc3QiLCJpc19pbl9jYXRhbG9nIjpmYWxzZSwidW50aWwiOjk5OTk5OTk5OTk5OTk5OTl9.{}",
        cookie.split_once('.').unwrap().1
    );
    second.with("Cookie", &forged).get("whoami").expect(401);
    api.put("users/ada", json!({ "password": "new" }))
        .expect(204);
    browser.get("whoami").expect(401);

    let page = Web::at(cluster[3].management_url()).get("");
    assert!(
        page.body.contains("<html")
            && page
                .header("content-security-policy")
                .unwrap()
                .starts_with("default-src 'none'")
    );
    assert_eq!(
        Web::at(cluster[3].management_url())
            .get("console/..%2F..%2Flib.rs")
            .status,
        404
    );
}

#[test]
fn guessing_a_password_is_slowed_but_repeating_a_wrong_one_locks_nobody_out() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let ada = add_user(&api, "ada");
    (0..10).for_each(|_| _ = api.as_user("ada", "outdated").get("whoami").expect(401));
    ada.get("whoami").expect(200);
    let mut guesses = 1..;
    wait_until("a guess is turned away", || {
        api.as_user("ada", &guesses.next().unwrap().to_string())
            .get("whoami")
            .status
            == 429
    });
    assert!(guesses.next() >= Some(6));
    api.get("whoami").expect(200);
    wait_until("the pause is over", || ada.get("whoami").status == 200);
}
