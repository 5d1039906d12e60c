"""What a tool of an MCP server and a tool of another framework have in common."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.rules.review import Review
from purra_interaction.runtime.tools import schemas
from purra_interaction.runtime.tools.tool import ActingTool


class SchemaTool(ActingTool):
    """A tool that is defined elsewhere, so only its JSON Schema says which arguments are valid."""

    def _review(self, arguments: Json) -> Review:
        if faults := schemas.faults(arguments, self.spec.parameters):
            raise ValueError(faults)
        return self.policy.review(arguments)
