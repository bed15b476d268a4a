"""Servers on loopback that answer like the APIs of GitHub Enterprise and of self-managed GitLab.

Each has one repository, with the open pull request 7.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "token-of-the-ci-job-0123456789"
HEAD = "c" * 40


class MockHost:
    """`overrides` has (method, end of path, answer). Each replaces one answer.

    An answer is (status, headers, body), or a function that gets the usual one and returns another.
    """

    def __init__(self, folder):
        self.folder, self.head, self.merge_base = folder, HEAD, "b" * 40
        self.comments, self.statuses, self.requests, self.overrides = [], [], [], []
        host = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, headers, body = host._answer(self, json.loads(sent or "null"))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            do_POST = do_PATCH = do_PUT = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = self.link_url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def add_comment(self, author, body):
        self.comments.append({"id": 500 + len(self.comments), "body": body, **self.by(author)})
        return self.comments[-1]

    def _answer(self, request, body):
        method, url = request.command, urlsplit(request.path)
        self.requests.append(f"{method} {url.path}")

        def usual():
            if request.headers[self.AUTHORIZATION[0]] != self.AUTHORIZATION[1]:
                return 401, {}, {"message": "Bad credentials"}
            answer = self.route(f"{method} {url.path}", dict(parse_qsl(url.query)), body)
            return answer or (404, {}, {"message": "Not Found"})

        for override in self.overrides:
            if override[0] == method and url.path.endswith(override[1]):
                self.overrides.remove(override)
                return override[2](usual()) if callable(override[2]) else override[2]
        return usual()

    def _page(self, request, query, items):
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        link = f"{self.link_url}{request.split()[1]}?{urlencode(query | {'page': page + 1})}"
        headers = {"Link": f'<{link}>; rel="next"'} if len(items) > size * page else {}
        return 200, headers, items[size * (page - 1) : size * page]

    def _write_comment(self, comment_id, text, max_length):
        """Like the real sites, it lets a token with write access edit anyone's comment."""
        if len(text) > max_length:
            return 422, {}, {"message": "Body is too long"}
        if comment_id is None:
            return 201, {}, self.add_comment(self.poster, text)
        (comment,) = (comment for comment in self.comments if comment["id"] == int(comment_id))
        comment["body"] = text
        return 200, {}, comment


class MockGitHub(MockHost):
    NAME, AUTHORIZATION = "github", ("Authorization", f"Bearer {TOKEN}")
    poster = "github-actions[bot]"
    head_repository = "team/kernels"
    other_pull_requests = ()

    def by(self, author):
        return {"user": {"login": author}}

    def pull_request(self, number=7, repository=None):
        repo = {"full_name": repository or self.head_repository}
        head = {"sha": self.head, "ref": "tiles", "repo": repo}
        return {"number": number, "head": head, "base": {"ref": "main", "sha": "a" * 40}}

    def variables(self, event=None, **others):
        """The variables of a job. By default, its event is `pull_request`."""
        path = self.folder / f"event-{len(list(self.folder.glob('event-*')))}.json"
        path.write_text(json.dumps(event or {"pull_request": self.pull_request()}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": f"{self.url}/api/v3",
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_REPOSITORY": "team/kernels",
            "GITHUB_EVENT_PATH": str(path),
            "GITHUB_REF": "refs/pull/7/merge",
            "GITHUB_SHA": "e" * 40,
            "GITHUB_RUN_ID": "90",
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
            "GITHUB_TOKEN": TOKEN,
            **others,
        }

    def route(self, request, query, body):
        if request == "GET /api/v3/user":
            if self.poster.endswith("[bot]"):
                return 403, {}, {"message": "Resource not accessible by integration"}
            return 200, {}, {"login": self.poster}
        if request == "POST /api/graphql":
            return 200, {}, {"data": {"viewer": {"login": self.poster}}}
        short = request.replace("/api/v3/repos/team/kernels/", "")
        if short == "GET pulls":
            pulls = [*self.other_pull_requests, self.pull_request()]
            owner, _, branch = query["head"].partition(":")
            own = [p for p in pulls if p["head"]["repo"]["full_name"].startswith(f"{owner}/")]
            return self._page(request, query, [p for p in own if p["head"]["ref"] == branch])
        if short == "GET pulls/7":
            return 200, {}, self.pull_request()
        if re.fullmatch(rf"GET compare/(main|a{{40}})\.\.\.{self.head}", short):
            return 200, {}, {"merge_base_commit": {"sha": self.merge_base}}
        if short == "GET issues/7/comments":
            return self._page(request, query, self.comments)
        if match := re.fullmatch(r"POST issues/7/comments|PATCH issues/comments/(\d+)", short):
            return self._write_comment(match[1], body["body"], 65_536)
        if match := re.fullmatch(r"POST statuses/(\w+)", short):
            if len(body["description"]) > 140:
                return 422, {}, {"message": "Validation Failed"}
            self.statuses.append(body | {"sha": match[1], "name": body["context"]})
            return 201, {}, body


class MockGitLab(MockHost):
    NAME, AUTHORIZATION = "gitlab", ("PRIVATE-TOKEN", TOKEN)
    poster = "project_bot"

    def by(self, author):
        return {"author": {"id": sum(author.encode()), "username": author}, "system": False}

    def variables(self, **others):
        """The variables of a job in a merge request pipeline."""
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": f"{self.url}/gitlab/api/v4",
            "CI_PROJECT_ID": "31",
            "CI_PROJECT_PATH": "team/kernels",
            "CI_PIPELINE_ID": "80",
            "CI_JOB_URL": f"{self.url}/gitlab/team/kernels/-/jobs/90",
            "CI_COMMIT_SHA": self.head,
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_PROJECT_ID": "31",
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": self.merge_base,
            "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": "",
            "GITLAB_TOKEN": TOKEN,
            **others,
        }

    def route(self, request, query, body):
        if request == "GET /gitlab/api/v4/user":
            return 200, {}, self.by(self.poster)["author"]
        short = request.replace("/gitlab/api/v4/projects/31/merge_requests/7", "mr")
        if short == "GET mr":
            return 200, {}, {"iid": 7, "sha": self.head}
        if short == "GET mr/notes":
            return self._page(request, query, self.comments[:: 1 if query["sort"] == "asc" else -1])
        if match := re.fullmatch(r"POST mr/notes|PUT mr/notes/(\d+)", short):
            return self._write_comment(match[1], body["body"], 1_000_000)
        if match := re.fullmatch(r"POST /gitlab/api/v4/projects/(\d+)/statuses/(\w+)", request):
            self.statuses.append(body | {"project": match[1], "sha": match[2]})
            return 201, {}, body
