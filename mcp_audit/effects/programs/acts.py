"""Commands that honest work often runs, and that are hard to take back. Git's are in `git.py`."""

from itertools import pairwise

from mcp_audit.effects.programs.run import Run
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.signatures import Signatures

_COMMANDS = Signatures(
    {
        "runs_as_root": "sudo|doas|pkexec|su|runas|gsudo",
        "publishes": "npm|pnpm|yarn|bun|deno|cargo|poetry|uv|hatch|flit|changeset|vsce publish|unpublish,"
        " cargo yank, gem push|yank, twine upload, dotnet nuget push, mvn deploy",
        "destroys_data": "dropdb, mysqladmin drop, mix ecto.drop, prisma migrate reset, prisma --force-reset,"
        " rails|rake|bundle|php|artisan|sail|sequelize|npm|pnpm|yarn|bun|make db:drop|db:reset|db:wipe|migrate:fresh,"
        " supabase db reset, python|python3|uv|poetry *manage.py flush, manage.py|django-admin flush,"
        " docker|podman volume rm|prune, docker|podman prune --volumes, docker|podman compose down -v|--volumes,"
        " docker|podman exec db:drop|db:reset|db:wipe|migrate:fresh|dropdb, docker-compose down -v|--volumes",
        "changes_cloud": "terraform|tofu|terragrunt apply, terraform|tofu state rm, pulumi up, kubectl drain",
        "deletes_cloud": "terraform|tofu|terragrunt|pulumi|cdk|fly|flyctl destroy, serverless remove,"
        " kubectl|eksctl|gcloud|az|doctl|wrangler delete, helm uninstall|delete, aws delete-*|terminate-*,"
        " aws s3 rm|rb, aws s3 sync --delete, gcloud storage rm, gsutil|bq rm, heroku *destroy|pg:reset,"
        " gh repo|release delete, gh api delete|-xdelete, rclone purge|delete",
        "deploys": "kubectl apply, helm install|upgrade, docker|podman push, vercel --prod,"
        " cdk|serverless|sam|fly|flyctl|vercel|netlify|wrangler|firebase|gcloud deploy",
    }
)
_PLAIN_OPERAND = regex(r"[\w./~@][\w./:~@-]{0,100}")


def note_acts(run: Run) -> None:
    for kind in _COMMANDS.labels_of(run.program, run.words):
        # An option's value may be a secret, so the subject is the program and its first operands.
        pairs = pairwise(["", *(word.text for word in run.words[:8])])
        operands = [text for before, text in pairs if before[:1] != "-" and _PLAIN_OPERAND.fullmatch(text)]
        run.tally.act(kind, " ".join([run.program, *operands[: 1 if kind == "runs_as_root" else 4]]))
